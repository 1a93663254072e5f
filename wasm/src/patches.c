#include "patches.h"

enum : u32 { OUTSIDE = -1u };

INLINE u32 tap_position(const Axis *axis, u32 output, u32 tap, bool is_transposed) {
  i64 reach = (i64)tap * axis->dilation - axis->padding;
  i64 position = (i64)output * axis->stride + reach;
  if (is_transposed) {
    i64 spread = output - reach;
    position = spread % axis->stride ? -1 : spread / axis->stride;
  }
  return (u64)position < axis->input_size ? position : OUTSIDE;
}

// Where a tap's channels are, or `zeros`.
INLINE const float *find_tap(const Window *window, const float *input, Pixel pixel, u32 tap_y,
                             u32 tap_x, bool is_transposed) {
  u32 y = tap_position(&window->y, pixel.y, tap_y, is_transposed);
  if (y == OUTSIDE) return zeros;
  u32 x = tap_position(&window->x, pixel.x, tap_x, is_transposed);
  return x == OUTSIDE ? zeros : input + input_offset(window, pixel.image, y, x);
}

// Divides only for the first, and where a new row of the output starts.
INLINE void find_pixels(const Window *window, Rows rows, Pixel pixels[TILE_ROWS]) {
  Pixel pixel = {};
  ROLLED
  for (u32 row = 0; row < rows.count; row++, pixel.x += rows.step) {
    if (!row || pixel.x >= window->x.output_size)
      pixel = output_pixel(window, rows.first + row * rows.step);
    pixels[row] = pixel;
  }
}

INLINE u32 point_at_taps(const Patches *patches, const float *input, Rows rows, Segment *segments,
                         bool is_transposed) {
  const Window *window = &patches->window;
  Pixel pixels[TILE_ROWS];
  find_pixels(window, rows, pixels);
  // Within one row of the output and clear of the sides, a tap's rows are evenly spaced.
  Pixel last = pixels[rows.count - 1];
  bool is_regular = !is_transposed && last.x - pixels[0].x == rows.count - 1 &&
                    tap_position(&window->x, pixels[0].x, 0, false) != OUTSIDE &&
                    tap_position(&window->x, last.x, window->x.taps - 1, false) != OUTSIDE;
  u32 spacing = input_offset(window, 0, 0, window->x.stride);
  u32 channels = patches->group_channels, end = rows.start + rows.depth, count = 0;
  u32 tap = rows.start / channels, channel = rows.start % channels;
  u32 tap_y = tap / window->x.taps, tap_x = tap % window->x.taps;
  for (u32 start = rows.start; start < end; channel = 0) {
    Segment *segment = &segments[count];
    segment->start = start;
    segment->depth = MIN(channels - channel, end - start);
    bool any_inside = false;
    const float *found = zeros;
    ROLLED
    for (u32 row = 0; row < rows.count; row++) {
      if (row && is_regular) {
        if (found != zeros) found += spacing;
      } else {
        found = find_tap(window, input + channel, pixels[row], tap_y, tap_x, is_transposed);
      }
      segment->rows[row] = found;
      any_inside |= found != zeros;
    }
    count += any_inside || !is_transposed;  // most taps of a transposed convolution meet nothing
    start += segment->depth;
    if (++tap_x == window->x.taps) tap_x = 0, tap_y++;
  }
  return count;
}

// May write a part of a vector too many, which the next copy replaces.
INLINE float *append(float *to, const float *from, u32 count) {
  ROLLED
  for (u32 i = 0; i < count; i += LANES) store(to + i, load(from + i));
  return to + count;
}

INLINE void copy_patch(const Patches *patches, const float *input, Pixel pixel, u32 first_tap_y,
                       u32 end_tap_y, float *to) {
  const Window *window = &patches->window;
  u32 channels = patches->group_channels;
  Span x = taps_inside(&window->x, pixel.x);
  bool has_dense_rows =
      x.count == window->x.taps && window->x.dilation == 1 && channels == window->channels;
  for (u32 tap_y = first_tap_y; tap_y < end_tap_y; tap_y++) {
    if (has_dense_rows) {
      u32 y = tap_position(&window->y, pixel.y, tap_y, false);
      const float *from = input + input_offset(window, pixel.image, y, x.first_input);
      to = append(to, y == OUTSIDE ? zeros : from, x.count * channels);
      continue;
    }
    for (u32 tap_x = 0; tap_x < window->x.taps; tap_x++) {
      to = append(to, find_tap(window, input, pixel, tap_y, tap_x, false), channels);
    }
  }
}

static u32 copy_patches(const Patches *shared, const float *input, Rows rows,
                        PatchScratch *scratch) {
  const Patches patches = *shared;  // stores cannot touch a copy, so it stays in registers
  u32 window_row = patches.window.x.taps * patches.group_channels;
  u32 first_tap_y = rows.start / window_row, end_tap_y = (rows.start + rows.depth) / window_row;
  Segment *segment = scratch->segments;
  segment->start = rows.start;
  segment->depth = rows.depth;
  Pixel pixels[TILE_ROWS];
  find_pixels(&patches.window, rows, pixels);
  for (u32 row = 0; row < rows.count; row++) {
    copy_patch(&patches, input, pixels[row], first_tap_y, end_tap_y, scratch->copies[row]);
    segment->rows[row] = scratch->copies[row];
  }
  return 1;
}

u32 find_patches(const Patches *patches, const float *input, Rows rows, PatchScratch *scratch) {
  switch (patches->mode) {
    case PATCHES_IN_PLACE:
      return point_at_taps(patches, input, rows, scratch->segments, false);
    case PATCHES_COPIED:
      return copy_patches(patches, input, rows, scratch);
    case PATCHES_TRANSPOSED:
      return point_at_taps(patches, input, rows, scratch->segments, true);
  }
}
