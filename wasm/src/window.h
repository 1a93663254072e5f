// Where the windows of convolutions and pools fall on `[image, y, x, channel]` tensors.
#pragma once

#include "base.h"

typedef struct {
  u32 input_size, output_size, taps, stride, dilation, padding;
} Axis;

typedef struct {
  Axis y, x;
  u32 channels;  // of the input
} Window;

typedef struct {
  u32 image, y, x;
} Pixel;

// The taps of one window that fall inside the input.
typedef struct {
  u32 first_tap, count;
  u32 first_input;
} Span;

INLINE Pixel output_pixel(const Window *window, u32 index) {
  u32 row = index / window->x.output_size;
  return (Pixel){row / window->y.output_size, row % window->y.output_size,
                 index % window->x.output_size};
}

// In elements.
INLINE u32 input_offset(const Window *window, u32 image, u32 y, u32 x) {
  return ((image * window->y.input_size + y) * window->x.input_size + x) * window->channels;
}

INLINE Span taps_inside(const Axis *axis, u32 position) {
  i64 start = (i64)position * axis->stride - axis->padding, dilation = axis->dilation;
  if (start >= 0 && start + (axis->taps - 1) * dilation < axis->input_size) {
    return (Span){0, axis->taps, start};
  }
  i64 first = start < 0 ? (dilation - 1 - start) / dilation : 0;
  i64 end = MIN((axis->input_size - start + dilation - 1) / dilation, (i64)axis->taps);
  return first < end ? (Span){first, end - first, start + first * dilation} : (Span){};
}
