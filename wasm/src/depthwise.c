// Convolution of each channel with a filter of its own. An item is one output pixel.
#include "epilogue.h"
#include "window.h"

// Pixels whose windows are whole along x go in groups, which share their loads.
enum { GROUP_PIXELS = 4, GROUP_VECTORS = 2, SINGLE_VECTORS = 4 };

typedef struct {
  const float *input, *filter;
  float *output;
  Window window;
  Epilogue epilogue;
} Depthwise;

// Neighbouring output pixels, from the first tap that is inside the input. Steps count elements.
typedef struct {
  const float *input, *filter, *bias;
  float *output;
  u32 channels, taps_y, taps_x;
  u32 input_step_y, input_step_x, pixel_step, filter_step_y;
  EarlyEpilogue early;
} Pixels;

typedef Floats Sums[GROUP_PIXELS][SINGLE_VECTORS];

INLINE void add_window_row(const Pixels *at, Sums sums, const float *input, const float *filter,
                           u32 pixels, u32 vectors) {
  ROLLED
  for (u32 tap = at->taps_x; tap; tap--, input += at->input_step_x, filter += at->channels) {
    UNROLLED
    for (u32 v = 0; v < vectors; v++) {
      Floats weight = load(filter + v * LANES);
      UNROLLED
      for (u32 p = 0; p < pixels; p++) {
        sums[p][v] =
            now(multiply_add(load(input + p * at->pixel_step + v * LANES), weight, sums[p][v]));
      }
    }
  }
}

// The same for a group with three neighbouring taps, loading each input once.
INLINE void add_three_taps(const Pixels *at, Sums sums, const float *input, const float *filter,
                           u32 stride) {
  Floats weights[GROUP_VECTORS][3];
  UNROLLED
  for (u32 v = 0; v < GROUP_VECTORS; v++) {
    for (u32 tap = 0; tap < 3; tap++)
      weights[v][tap] = load(filter + tap * at->channels + v * LANES);
    UNROLLED
    for (u32 x = 0; x < (GROUP_PIXELS - 1) * stride + 3; x++) {
      Floats value = load(input + x * at->channels + v * LANES);
      UNROLLED
      for (u32 p = 0; p < GROUP_PIXELS; p++) {
        u32 tap = x - p * stride;
        if (tap < 3) sums[p][v] = now(multiply_add(value, weights[v][tap], sums[p][v]));
      }
    }
  }
}

// `three_tap_stride` is 0 for any other window. Tiles of several vectors need that many channels,
// as the last one steps back to overlap its neighbour.
INLINE void convolve(const Pixels *shared, u32 pixels, u32 vectors, u32 three_tap_stride) {
  const Pixels at = *shared;
  ROLLED
  for (u32 next = 0; next < at.channels; next += vectors * LANES) {
    u32 channel = vectors > 1 ? MIN(next, at.channels - vectors * LANES) : next;
    const float *input = at.input + channel, *filter = at.filter + channel;
    Sums sums = {};
    ROLLED
    for (u32 tap = at.taps_y; tap; tap--, input += at.input_step_y, filter += at.filter_step_y) {
      if (three_tap_stride) {
        add_three_taps(&at, sums, input, filter, three_tap_stride);
      } else {
        add_window_row(&at, sums, input, filter, pixels, vectors);
      }
    }
    EarlyEpilogue early = shared->early;  // read late, to leave the registers to the sums
    UNROLLED
    for (u32 v = 0; v < vectors; v++) {
      Floats bias = load(at.bias + channel + v * LANES);
      UNROLLED
      for (u32 p = 0; p < pixels; p++) {
        store_first(at.output + p * at.channels + channel + v * LANES,
                    finish_early(early, sums[p][v], bias),
                    vectors > 1 ? LANES : at.channels - channel);
      }
    }
  }
}

typedef void Convolver(const Pixels *);

#define CONVOLVER(name, pixels, vectors, three_tap_stride) \
  NOINLINE void name(const Pixels *at) {                   \
    convolve(at, pixels, vectors, three_tap_stride);       \
  }

CONVOLVER(convolve_few_channels, 1, 1, 0)
CONVOLVER(convolve_single, 1, SINGLE_VECTORS, 0)
CONVOLVER(convolve_group, GROUP_PIXELS, GROUP_VECTORS, 0)
CONVOLVER(convolve_three_taps_stride_1, GROUP_PIXELS, GROUP_VECTORS, 1)
CONVOLVER(convolve_three_taps_stride_2, GROUP_PIXELS, GROUP_VECTORS, 2)

INLINE Convolver *group_convolver(const Axis *x) {
  if (x->taps != 3 || x->dilation != 1 || x->stride > 2) return convolve_group;
  return x->stride == 1 ? convolve_three_taps_stride_1 : convolve_three_taps_stride_2;
}

// Computes the pixels from `pixel` up to `end_x` in its row.
INLINE void convolve_row(const Depthwise *self, Pixels *at, Pixel pixel, u32 end_x) {
  const Window *window = &self->window;
  u32 channels = window->channels, taps_x = window->x.taps;
  Convolver *single = channels >= SINGLE_VECTORS * LANES ? convolve_single : convolve_few_channels;
  Span y = taps_inside(&window->y, pixel.y);
  at->taps_y = y.count;
  while (pixel.x < end_x) {
    Span x = taps_inside(&window->x, pixel.x);
    at->input = self->input + input_offset(window, pixel.image, y.first_input, x.first_input);
    at->filter = self->filter + (y.first_tap * taps_x + x.first_tap) * channels;
    at->taps_x = x.count;
    u32 last = pixel.x + GROUP_PIXELS - 1;
    bool is_group = channels >= GROUP_VECTORS * LANES && last < end_x && x.count == taps_x &&
                    taps_inside(&window->x, last).count == taps_x;
    (is_group ? group_convolver(&window->x) : single)(at);
    u32 done = is_group ? GROUP_PIXELS : 1;
    pixel.x += done;
    at->output += done * channels;
  }
}

KERNEL(depthwise, Depthwise) {
  const Window *window = &self->window;
  u32 channels = window->channels;
  Pixels at = {
      .bias = self->epilogue.bias,
      .output = self->output + first * channels,
      .channels = channels,
      .input_step_y = input_offset(window, 0, window->y.dilation, 0),
      .input_step_x = window->x.dilation * channels,
      .pixel_step = window->x.stride * channels,
      .filter_step_y = window->x.taps * channels,
      .early = early_part(&self->epilogue),
  };
  while (first < end) {
    Pixel pixel = output_pixel(window, first);
    u32 count = MIN(end - first, window->x.output_size - pixel.x);
    convolve_row(self, &at, pixel, pixel.x + count);
    finish_run(&self->epilogue, self->output + first * channels, first * channels,
               count * channels);
    first += count;
  }
}
