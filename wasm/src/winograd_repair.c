// Winograd's rounding error is relative to the largest input of a tile, even in outputs whose
// window does not hold it. So a tile with an outlier is found afterwards, and convolved directly.
#include "microkernel.h"
#include "winograd.h"

// How far a tile's largest input may exceed the largest in its quietest window.
static const float MAX_RANGE = 256;
static const float MAX_INPUT = 0x1p100f;  // beyond which a transform might overflow

enum { CHUNK = 128 };

typedef struct {
  const float *input;
  float *peaks;
  u32 channels;
} Peaks;

// An item is one input pixel.
KERNEL(find_peaks, Peaks) {
  for (u32 item = first; item < end; item++) {
    self->peaks[item] = peak(self->input + item * self->channels, self->channels);
  }
}

typedef struct {
  const float *input, *peaks;
  const float *filter;  // transformed: `[plane][panel][input channel][PANEL_WIDTH]`
  float *output;
  u32 tile, output_channels;
  Window window;
  Epilogue epilogue;
} Repair;

typedef struct {
  Pixel corner;
  u32 rows, columns;                   // of outputs
  i32 inputs[MAX_POINTS][MAX_POINTS];  // the index of each pixel, or -1 for padding
} Tile;

INLINE void find_tile(const Repair *self, u32 item, Tile *tile) {
  const Window *window = &self->window;
  Pixel corner = tile->corner = tile_corner(window, item, self->tile);
  tile->rows = MIN(self->tile, window->y.output_size - corner.y);
  tile->columns = MIN(self->tile, window->x.output_size - corner.x);
  for (u32 row = 0; row < tile->rows + 2; row++) {
    ROLLED
    for (u32 column = 0; column < tile->columns + 2; column++) {
      u32 y = corner.y + row - window->y.padding, x = corner.x + column - window->x.padding;
      u32 index = (corner.image * window->y.input_size + y) * window->x.input_size + x;
      tile->inputs[row][column] = y < window->y.input_size && x < window->x.input_size ? index : -1;
    }
  }
}

// Peaks are compared by their bits, which put NaN above all.
INLINE bool has_outlier(const Repair *self, const Tile *tile) {
  i32 across[MAX_POINTS][MAX_TILE], highest = 0, quietest = INT32_MAX;
  for (u32 row = 0; row < tile->rows + 2; row++) {
    i32 before = 0, last = 0;
    ROLLED
    for (u32 column = 0; column < tile->columns + 2; column++) {
      i32 index = tile->inputs[row][column],
          bits = index < 0 ? 0 : BIT_CAST(i32, self->peaks[index]);
      if (column >= 2) across[row][column - 2] = MAX(MAX(before, last), bits);
      before = last, last = bits;
    }
    ROLLED
    for (u32 column = 0; row >= 2 && column < tile->columns; column++) {
      i32 bits = MAX(MAX(across[row - 2][column], across[row - 1][column]), across[row][column]);
      highest = MAX(highest, bits);
      quietest = MIN(quietest, bits);
    }
  }
  return !(BIT_CAST(float, highest) <= MIN(BIT_CAST(float, quietest) * MAX_RANGE, MAX_INPUT));
}

// Three taps from their transform at 0, at the first pair of opposite points, and at infinity.
INLINE void from_transformed(const Floats points[4], Floats taps[3], u32 tile) {
  float at_zero = tile == 2 ? -1 : A * A * B * B, at_pair = tile == 2 ? 1 : A * (A * A - B * B);
  taps[0] = points[0] * at_zero;
  taps[1] = (points[1] - points[2]) * at_pair;
  taps[2] = points[3];
}

// One panel of the plain filter, `[tap][channel][PANEL_WIDTH]`, which is not kept in memory.
NOINLINE void recover_filter(const Repair *self, u32 panel, u32 channel, u32 count, float *to) {
  u32 size = self->tile + 2, panel_size = self->window.channels * PANEL_WIDTH;
  u32 plane_size = divide_up(self->output_channels, PANEL_WIDTH) * panel_size;
  const float *from = self->filter + panel * panel_size + channel * PANEL_WIDTH;
  u32 used[4] = {0, 1, 2, size - 1};
  ROLLED
  for (u32 i = 0; i < count * PANEL_WIDTH; i += LANES) {
    Floats points[4], across[4][3], taps[3];
    for (u32 y = 0; y < 4; y++) {
      for (u32 x = 0; x < 4; x++)
        points[x] = load(from + (used[y] * size + used[x]) * plane_size + i);
      from_transformed(points, across[y], self->tile);
    }
    for (u32 x = 0; x < 3; x++) {
      for (u32 y = 0; y < 4; y++) points[y] = across[y][x];
      from_transformed(points, taps, self->tile);
      for (u32 y = 0; y < 3; y++) store(to + (y * 3 + x) * count * PANEL_WIDTH + i, taps[y]);
    }
  }
}

INLINE u32 output_offset(const Repair *self, const Tile *tile, u32 row, u32 column) {
  const Window *window = &self->window;
  u32 y = tile->corner.image * window->y.output_size + tile->corner.y + row;
  return (y * window->x.output_size + tile->corner.x + column) * self->output_channels;
}

// Adds `count` input channels to the sums of one row of the tile, in one panel of columns.
NOINLINE void add_to_row(const Repair *self, const Tile *tile, u32 row, u32 panel, u32 channel,
                         u32 count, const float *filter) {
  Segment segments[9];
  ROLLED
  for (u32 tap = 0; tap < 9; tap++) {
    segments[tap] = (Segment){.start = tap * count, .depth = count};
    ROLLED
    for (u32 column = 0; column < tile->columns; column++) {
      i32 index = tile->inputs[row + tap / 3][column + tap % 3];
      segments[tap].rows[column] =
          index < 0 ? zeros : self->input + index * self->window.channels + channel;
    }
  }
  float *output = self->output + output_offset(self, tile, row, 0) + panel * PANEL_WIDTH;
  Strip strip = {
      .segments = segments,
      .segments_end = segments + 9,
      .panels = {.first = filter},
      .output = output,
      .output_stride = self->output_channels,
      .bias = zeros,
      .residual = channel ? output : nullptr,
      .residual_stride = self->output_channels,
      .scale = 1,
      .low = -INFINITY,
      .high = INFINITY,
  };
  multiply_strip(&strip, tile->columns,
                 MIN(PANEL_WIDTH, self->output_channels - panel * PANEL_WIDTH));
}

NOINLINE void convolve_directly(const Repair *self, const Tile *tile) {
  alignas(16) float filter[9 * CHUNK * PANEL_WIDTH];
  for (u32 panel = 0; panel * PANEL_WIDTH < self->output_channels; panel++) {
    for (u32 channel = 0; channel < self->window.channels; channel += CHUNK) {
      u32 count = MIN(CHUNK, self->window.channels - channel);
      recover_filter(self, panel, channel, count, filter);
      for (u32 row = 0; row < tile->rows; row++)
        add_to_row(self, tile, row, panel, channel, count, filter);
    }
  }
  for (u32 pixel = 0; pixel < tile->rows * tile->columns; pixel++) {
    u32 offset = output_offset(self, tile, pixel / tile->columns, pixel % tile->columns);
    finish_sums(&self->epilogue, self->output + offset, self->epilogue.bias, offset,
                self->output_channels);
  }
}

// An item is one tile.
KERNEL(winograd_repair, Repair) {
  for (u32 item = first; item < end; item++) {
    Tile tile;
    find_tile(self, item, &tile);
    if (has_outlier(self, &tile)) convolve_directly(self, &tile);
  }
}
