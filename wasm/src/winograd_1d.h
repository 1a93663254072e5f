// Winograd's F(4, 4) along x, for filters one pixel high, as audio models have. This is what its
// float and integer forms share. In the latter, a channel is a pair of codes.
//
// The taps are cut into groups of four, the last filled with zeros. Group `g` of tile `t` then
// reads the inputs of tile `t + g`, so one transform of the input serves all the groups. With a
// dilation, the pixels that lie that far apart form a line of their own.
#pragma once

#include "sweep.h"

enum { LINE_TILE = 4, LINE_POINTS = 7, MAX_TAP_GROUPS = 4 };
enum { MAX_RUN_TILES = 20, LINE_CHUNK = 128 };  // so that a run's planes fit the second cache
enum { MAX_INPUT_TILES = MAX_RUN_TILES + MAX_TAP_GROUPS - 1 };
enum { MAX_RUN_PIXELS = (MAX_INPUT_TILES - 1) * LINE_TILE + LINE_POINTS };
static_assert(LINE_CHUNK <= ZERO_COUNT && LINE_TILE <= TILE_ROWS);

// The points are three pairs of opposite numbers, then infinity.
enum { PAIRS = 3, AT_INFINITY = 2 * PAIRS };

typedef struct {
  Product direct;
  float *transformed;   // `[point][panel][chunk of channels][group][channel][PANEL_WIDTH]`
  u32 runs, run_tiles;  // of each line
  u32 block_columns, chunk_channels;
} LineConvolution;

INLINE u32 tap_groups(const Window *window) {
  return divide_up(window->x.taps, LINE_TILE);
}

INLINE u32 panel_size(const Window *window) {
  return tap_groups(window) * window->channels * PANEL_WIDTH;
}

INLINE u32 plane_size(const Product *direct) {
  return divide_up(direct->columns, PANEL_WIDTH) * panel_size(&direct->patches->window);
}

typedef Panels Decoder(const Weights *weights, Region region, float *scratch);
typedef void TapTransform(const Floats taps[LINE_TILE], float *points, u32 stride);

INLINE void transform_panels(const LineConvolution *self, u32 first, u32 end, Decoder *decode,
                             TapTransform *transform_taps) {
  static const float no_tap[LINE_CHUNK * PANEL_WIDTH];
  const Window window = self->direct.patches->window;
  float decoded[LINE_TILE][(LINE_CHUNK + DECODED_MARGIN) * PANEL_WIDTH];
  u32 stride = plane_size(&self->direct);
  float *to = self->transformed + first * panel_size(&window);
  for (u32 panel = first; panel < end; panel++) {
    for (u32 channel = 0; channel < window.channels; channel += self->chunk_channels) {
      Region region = {.column = panel * PANEL_WIDTH, .columns = PANEL_WIDTH};
      region.depth = MIN(self->chunk_channels, window.channels - channel);
      for (u32 tap = 0; tap < window.x.taps; tap += LINE_TILE) {
        const float *from[LINE_TILE] = {no_tap, no_tap, no_tap, no_tap};
        for (u32 i = 0; i < MIN(LINE_TILE, window.x.taps - tap); i++) {
          region.start = (tap + i) * window.channels + channel;
          Panels panels = decode(&self->direct.b, region, decoded[i]);
          from[i] = panels.first + region.start * PANEL_WIDTH;
        }
        ROLLED
        for (u32 at = 0; at < region.depth * PANEL_WIDTH; at += LANES, to += LANES) {
          Floats taps[LINE_TILE];
          for (u32 i = 0; i < LINE_TILE; i++) taps[i] = load(from[i] + at);
          transform_taps(taps, to, stride);
        }
      }
    }
  }
}

// Neighbouring tiles of one line, in one block of columns.
typedef struct {
  Block block;
  u32 first_row, rows;  // of the product, a dilation apart
  u32 tiles, input_tiles, input_pixels;
  const float *pixels[MAX_RUN_PIXELS];  // null for padding
  alignas(64) float inputs[LINE_POINTS][MAX_INPUT_TILES * LINE_CHUNK];
  alignas(64) float sums[LINE_POINTS][MAX_RUN_TILES * LINE_CHUNK + 16];  // skewed over cache sets
} Run;

// Items are `[block of columns][row of an image][run][line of that row]`.
INLINE bool find_run(const LineConvolution *self, const Window *window, u32 item, Run *run) {
  const Axis *axis = &window->x;
  u32 image_rows = self->direct.rows / axis->output_size, step = axis->dilation;
  u32 x = item % step + item / step % self->runs * self->run_tiles * LINE_TILE * step;
  if (x >= axis->output_size) return false;
  item /= step * self->runs;
  u32 y = item % image_rows, column = item / image_rows * self->block_columns;
  run->block = (Block){0, 0, column, MIN(self->block_columns, self->direct.columns - column)};
  run->first_row = y * axis->output_size + x;
  run->rows = MIN(self->run_tiles * LINE_TILE, divide_up(axis->output_size - x, step));
  run->tiles = divide_up(run->rows, LINE_TILE);
  run->input_tiles = run->tiles + tap_groups(window) - 1;
  run->input_pixels = (run->input_tiles - 1) * LINE_TILE + LINE_POINTS;
  ROLLED
  for (u32 i = 0; i < run->input_pixels; i++) {
    u64 position = (i64)x - axis->padding + (i64)i * step;
    bool is_inside = position < axis->input_size;
    run->pixels[i] = is_inside ? self->direct.a + input_offset(window, 0, y, position) : nullptr;
  }
  return true;
}

INLINE void find_inputs(const Run *run, u32 tile, u32 channel, const float *from[LINE_POINTS]) {
  UNROLLED
  for (u32 i = 0; i < LINE_POINTS; i++) {
    const float *pixel = run->pixels[tile * LINE_TILE + i];
    from[i] = pixel ? pixel + channel : zeros;
  }
}

// A row of A is the channels of one tile for each group, and so overlaps the next row.
INLINE void multiply_planes(const LineConvolution *self, const Window *window, Run *run,
                            u32 channel, u32 width, bool accumulates,
                            void (*multiply)(const Strip *, u32, u32)) {
  for (u32 point = 0; point < LINE_POINTS; point++) {
    // Only a group's fourth tap counts at infinity.
    u32 groups = point == AT_INFINITY ? window->x.taps / LINE_TILE : tap_groups(window);
    Segment segment = {.start = channel * tap_groups(window), .depth = groups * width};
    const float *panels = self->transformed + point * plane_size(&self->direct) +
                          run->block.column / PANEL_WIDTH * panel_size(window);
    Strip strip = {
        .segments = &segment,
        .segments_end = &segment + 1,
        .panels = {panels, panel_size(window)},
        .bias = zeros,
        .output_stride = self->block_columns,
        .residual_stride = self->block_columns,
        .scale = 1,
        .low = -INFINITY,
        .high = INFINITY,
    };
    for (u32 tile = 0; tile < run->tiles; tile += TILE_ROWS) {
      for (u32 row = 0; row < TILE_ROWS; row++)
        segment.rows[row] = run->inputs[point] + (tile + row) * width;
      strip.output = run->sums[point] + tile * self->block_columns;
      strip.residual = accumulates ? strip.output : nullptr;
      multiply(&strip, MIN(TILE_ROWS, run->tiles - tile), run->block.columns);
    }
  }
}
