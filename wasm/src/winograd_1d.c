// Winograd's method along one axis, in float32.
#include "winograd_1d.h"

static const float POINTS[PAIRS] = {0.25f, 0.875f, 1.75f};  // these lose the fewest digits

// A tile's rounding errors grow with the L2 norm of all its inputs, while a direct sum's are
// bounded by the L1 norm of its own window. So a tile is convolved directly unless the latter is
// this many times the former. It is not where there is an outlier or a NaN, or where few inputs are
// not zero.
static const float LEAST_NORM_RATIO = 2;

// Near an end of a line, a tile also mixes products that belong to no output.
static const float LEAST_NORM_RATIO_AT_ENDS = 8;

INLINE float square(u32 pair) {
  return POINTS[pair % PAIRS] * POINTS[pair % PAIRS];
}

// Evaluates four taps at each point, with Lagrange's divisors.
INLINE void transform_taps(const Floats taps[LINE_TILE], float *to, u32 stride) {
  UNROLLED
  for (u32 pair = 0; pair < PAIRS; pair++) {
    float s = square(pair), scale = 0.5f / ((s - square(pair + 1)) * (s - square(pair + 2)));
    Floats even = multiply_add(taps[2], s, taps[0]) * (scale / POINTS[pair]);
    Floats odd = multiply_add(taps[3], s, taps[1]) * scale;
    store(to + 2 * pair * stride, odd + even);
    store(to + (2 * pair + 1) * stride, odd - even);
  }
  store(to + AT_INFINITY * stride, taps[3]);
}

// An item is one panel.
KERNEL(winograd_1d_filter, LineConvolution) {
  transform_panels(self, first, end, float_panels, transform_taps);
}

NOINLINE void transform_inputs(Run *run, u32 channel, u32 width) {
  ROLLED
  for (u32 tile = 0; tile < run->input_tiles; tile++) {
    const float *from[LINE_POINTS];
    find_inputs(run, tile, channel, from);
    ROLLED
    for (u32 c = 0, at = tile * width; c < width; c += LANES, at += LANES) {
      Floats x[LINE_POINTS];
      for (u32 i = 0; i < LINE_POINTS; i++) x[i] = load(from[i] + c);
      UNROLLED
      for (u32 pair = 0; pair < PAIRS; pair++) {
        // The polynomial that is zero at the other two pairs.
        Floats low = hoisted(square(pair + 1) * square(pair + 2));
        Floats middle = hoisted(-square(pair + 1) - square(pair + 2));
        Floats even = multiply_add(x[0], low, multiply_add(x[2], middle, x[4]));
        Floats odd = multiply_add(x[1], low, multiply_add(x[3], middle, x[5]));
        Floats scaled = even * hoisted(POINTS[pair]);
        store(run->inputs[2 * pair] + at, odd + scaled);
        store(run->inputs[2 * pair + 1] + at, odd - scaled);
        if (pair) continue;
        Floats next = multiply_add(x[2], low, multiply_add(x[4], middle, x[6]));
        store(run->inputs[AT_INFINITY] + at, multiply_add(even, hoisted(-square(0)), next));
      }
    }
  }
}

// Of the channels of each input pixel.
typedef struct {
  float magnitudes[MAX_RUN_PIXELS], squares[MAX_RUN_PIXELS];
} Norms;

INLINE void find_norms(const Run *run, u32 channels, Norms *norms) {
  ROLLED
  for (u32 i = 0; i < run->input_pixels; i++) {
    const float *pixel = run->pixels[i];
    Floats magnitudes = 0, squares = 0;
    ROLLED
    for (u32 c = 0; c < (pixel ? channels : 0); c += LANES) {
      Floats x = magnitude(load(pixel + c));
      magnitudes += x;
      squares += x * x;
    }
    norms->magnitudes[i] = sum_lanes(magnitudes);
    norms->squares[i] = sum_lanes(squares);
  }
}

INLINE float total(const float *from, u32 count) {
  float sum = 0;
  ROLLED
  for (u32 i = 0; i < count; i++) sum += from[i];
  return sum;
}

INLINE bool is_accurate(const Window *window, const Norms *norms, u32 first, Rows rows) {
  u32 width = window->x.output_size, x = rows.first % width;
  bool is_at_end = x / rows.step < LINE_TILE || (width - x) / rows.step < LINE_POINTS;
  float squares = total(norms->squares + first, (tap_groups(window) + 1) * LINE_TILE - 1);
  float least =
      __builtin_sqrtf(squares) * (is_at_end ? LEAST_NORM_RATIO_AT_ENDS : LEAST_NORM_RATIO);
  bool passes = least < INFINITY;
  ROLLED
  for (u32 row = first; row < first + rows.count; row++)
    passes &= total(norms->magnitudes + row, window->x.taps) >= least;
  return passes;
}

NOINLINE void transform_outputs(const Product *direct, const Run *run, u32 at, Rows rows) {
  const Epilogue *epilogue = &direct->epilogue;
  EarlyEpilogue early = early_part(epilogue);
  const float *bias = block_bias(direct, run->block);
  float *output = float_output(direct, run->block, rows.first);
  u32 stride = direct->output_strides.row * rows.step, columns = run->block.columns;
  ROLLED
  for (u32 c = 0; c < columns; c += LANES, at += LANES) {
    Floats y[LINE_TILE] = {0, 0, 0, load(run->sums[AT_INFINITY] + at)};
    UNROLLED
    for (u32 pair = 0; pair < PAIRS; pair++) {
      Floats plus = load(run->sums[2 * pair] + at), minus = load(run->sums[2 * pair + 1] + at);
      Floats even = plus + minus, odd = (plus - minus) * hoisted(POINTS[pair]);
      y[0] += even;
      y[1] += odd;
      y[2] = multiply_add(even, hoisted(square(pair)), y[2]);
      y[3] = multiply_add(odd, hoisted(square(pair)), y[3]);
    }
    UNROLLED
    for (u32 row = 0; row < LINE_TILE; row++) {
      Floats value = now(finish_early(early, y[row], load(bias + c)));
      if (row < rows.count) store(output + row * stride + c, value);
    }
  }
  if (!epilogue->residual && !has_late_part(epilogue)) return;
  for (u32 row = 0; row < rows.count; row++) {
    i32 offset = block_offset(direct->residual_strides, run->block, rows.first + row * rows.step);
    finish_run(epilogue, output + row * stride, offset, columns);
  }
}

KERNEL(winograd_1d, LineConvolution) {
  const Window window = self->direct.patches->window;
  Run run;
  Norms norms;
  for (u32 item = first; item < end; item++) {
    if (!find_run(self, &window, item, &run)) continue;
    find_norms(&run, window.channels, &norms);
    for (u32 channel = 0; channel < window.channels; channel += self->chunk_channels) {
      u32 width = MIN(self->chunk_channels, window.channels - channel);
      transform_inputs(&run, channel, width);
      multiply_planes(self, &window, &run, channel, width, channel > 0, multiply_strip);
    }
    for (u32 tile = 0; tile < run.tiles; tile++) {
      u32 row = tile * LINE_TILE, step = window.x.dilation;
      Rows rows = {.first = run.first_row + row * step, step, MIN(LINE_TILE, run.rows - row)};
      if (!is_accurate(&window, &norms, row, rows)) {
        multiply_tile(&self->direct, run.block, rows);
      } else {
        transform_outputs(&self->direct, &run, tile * self->block_columns, rows);
      }
    }
  }
}
