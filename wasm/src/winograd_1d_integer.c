// Winograd's method along one axis, on integers, where it is exact.
//
// At the points ±1, ±2 and ±3 a transform gives at most 100 times its largest input, which still
// fits 16 bits. Lagrange's divisors all divide 240, so the method yields 240 times each sum, modulo
// 2^32. Multiplying by the inverse of 15 leaves 16 times the sum, and a shift gives the sum itself.
#include "winograd_1d.h"

static const u32 INVERSE_OF_15 = 0xeeeeeeef;
static const i32 SHARES_OF_240[PAIRS] = {5, -4, 1};  // 240 over each point's divisor
static_assert(16ll * 255 * 255 * LINE_CHUNK * LINE_TILE * MAX_TAP_GROUPS <= INT32_MAX,
              "the sum over one chunk of channels leaves room for that shift");

typedef i16 Codes __attribute__((ext_vector_type(2 * LANES)));
typedef u32 Wrapping __attribute__((ext_vector_type(LANES)));

INLINE i16 square(u32 pair) {
  return (pair % PAIRS + 1) * (pair % PAIRS + 1);
}

INLINE Codes copies(i16 x) {
  return BIT_CAST(Codes, hoisted_ints((u16)x * 0x10001u));
}

INLINE void store_codes(float *to, Codes x) {
  store_ints(to, BIT_CAST(Ints, x));
}

INLINE void transform_taps(const Floats words[LINE_TILE], float *to, u32 stride) {
  Codes taps[LINE_TILE];
  for (u32 i = 0; i < LINE_TILE; i++) taps[i] = BIT_CAST(Codes, words[i]);
  UNROLLED
  for (u32 pair = 0; pair < PAIRS; pair++) {
    Codes even = taps[0] + taps[2] * square(pair);
    Codes odd = (taps[1] + taps[3] * square(pair)) * (i16)(pair + 1);
    store_codes(to + 2 * pair * stride, even + odd);
    store_codes(to + (2 * pair + 1) * stride, even - odd);
  }
  store_codes(to + AT_INFINITY * stride, taps[3]);
}

// An item is one panel.
KERNEL(winograd_1d_integer_filter, LineConvolution) {
  transform_panels(self, first, end, decode_pair_panels, transform_taps);
}

NOINLINE void transform_inputs(Run *run, u32 channel, u32 width) {
  ROLLED
  for (u32 tile = 0; tile < run->input_tiles; tile++) {
    const float *from[LINE_POINTS];
    find_inputs(run, tile, channel, from);
    ROLLED
    for (u32 c = 0, at = tile * width; c < width; c += LANES, at += LANES) {
      Codes x[LINE_POINTS];
      for (u32 i = 0; i < LINE_POINTS; i++) x[i] = BIT_CAST(Codes, load_ints(from[i] + c));
      UNROLLED
      for (u32 pair = 0; pair < PAIRS; pair++) {
        // The polynomial that is zero at the other two pairs.
        Codes low = copies(square(pair + 1) * square(pair + 2));
        Codes middle = copies(-square(pair + 1) - square(pair + 2));
        Codes even = x[0] * low + x[2] * middle + x[4], odd = x[1] * low + x[3] * middle + x[5];
        store_codes(run->inputs[2 * pair] + at, odd + even * (i16)(pair + 1));
        store_codes(run->inputs[2 * pair + 1] + at, odd - even * (i16)(pair + 1));
        if (pair) continue;
        store_codes(run->inputs[AT_INFINITY] + at, x[2] * low + x[4] * middle + x[6] - even);
      }
    }
  }
}

INLINE Wrapping load_sum(const Run *run, u32 point, u32 at) {
  return BIT_CAST(Wrapping, load_ints(run->sums[point] + at));
}

NOINLINE void add_outputs(const Run *run, u32 at, i32 totals[LINE_TILE][LINE_CHUNK]) {
  ROLLED
  for (u32 c = 0; c < run->block.columns; c += LANES, at += LANES) {
    Wrapping y[LINE_TILE] = {0, 0, 0, load_sum(run, AT_INFINITY, at) << 4};
    UNROLLED
    for (u32 pair = 0; pair < PAIRS; pair++) {
      Wrapping plus = load_sum(run, 2 * pair, at), minus = load_sum(run, 2 * pair + 1, at);
      Wrapping parts[2] = {plus - minus, plus + minus};
      u32 factor = SHARES_OF_240[pair] * INVERSE_OF_15;
      UNROLLED
      for (u32 row = 0; row < LINE_TILE; row++, factor *= pair + 1)
        y[row] += parts[row % 2] * BIT_CAST(Wrapping, hoisted_ints(factor));
    }
    UNROLLED
    for (u32 row = 0; row < LINE_TILE; row++)
      store_ints(totals[row] + c, load_ints(totals[row] + c) + (BIT_CAST(Ints, y[row]) >> 4));
  }
}

KERNEL(winograd_1d_integer, LineConvolution) {
  const Product *direct = &self->direct;
  const Window window = direct->patches->window;
  Run run;
  alignas(64) i32 totals[MAX_RUN_TILES * LINE_TILE][LINE_CHUNK];
  alignas(64) float scales[LINE_CHUNK];
  for (u32 item = first; item < end; item++) {
    if (!find_run(self, &window, item, &run)) continue;
    __builtin_memset(totals, 0, run.tiles * LINE_TILE * sizeof totals[0]);
    for (u32 channel = 0; channel < window.channels; channel += self->chunk_channels) {
      u32 width = MIN(self->chunk_channels, window.channels - channel);
      transform_inputs(&run, channel, width);
      multiply_planes(self, &window, &run, channel, width, false, multiply_integer_strip);
      for (u32 tile = 0; tile < run.tiles; tile++)
        add_outputs(&run, tile * self->block_columns, totals + tile * LINE_TILE);
    }
    Rescaler rescaler = block_rescaler(direct, run.block, scales);
    for (u32 row = 0; row < run.rows; row++) {
      finish_integer_row(direct, &rescaler, run.block, run.first_row + row * window.x.dilation,
                         totals[row]);
    }
  }
}
