// Depthwise convolution of 8-bit codes, as dot products over two taps at a time.
// An item is one output pixel.
#include "quantize.h"
#include "window.h"

enum { MAX_INTEGER_TAPS = 64, CHUNK = 256, CHUNK_GROUPS = CHUNK / VECTOR_BYTES };

typedef struct {
  const u8 *input;
  const i8 *filter;       // `[tap][channel]`
  const i8 *zero_points;  // of the filter, for each channel
  const float *scales;    // likewise
  void *output;
  Window window;
  Rescaling rescaling;
  Epilogue epilogue;
} IntegerDepthwise;

// A chunk of the filter, decoded. For each group of channels, `vectors` holds four to start the
// sums with, which take out the input's zero point, and four for each pair of taps.
typedef struct {
  u32 channels, pairs;
  Rescaler rescaler;
  Ints vectors[CHUNK_GROUPS * (1 + MAX_INTEGER_TAPS / 2) * 4];
  float scales[CHUNK];
  u8 padding[CHUNK];  // what a tap outside the input reads
} Chunk;

// From the unsigned bytes of two taps to a pair for each channel: those of the even channels and
// of the odd ones in the first half of the group, then the same for its second half.
INLINE void pair_taps(Ints a, Ints b, Ints pairs[4]) {
  Ints halves[2];
  zip_halves(a, b, halves);
  for (u32 v = 0; v < 4; v++)
    pairs[v] = v % 2 ? odd_bytes(halves[v / 2]) : even_bytes(halves[v / 2]);
}

static void prepare(const IntegerDepthwise *self, u32 channel, Chunk *chunk) {
  u32 stride = self->window.channels, taps = self->window.y.taps * self->window.x.taps;
  chunk->channels = MIN(CHUNK, stride - channel);
  chunk->pairs = divide_up(taps, 2);
  const Quantization *input = &self->rescaling.input;
  Ints input_zero = doubled(unsigned_zero_point(input)), *to = chunk->vectors;
  ROLLED
  for (u32 c = 0; c < chunk->channels; c += VECTOR_BYTES) {
    const i8 *zero_points = self->zero_points + channel + c, *from = self->filter + channel + c;
    Ints offsets[4], pairs[4], starts[4] = {}, *first = to;
    pair_taps(load_ints(zero_points) ^ sign_bits(true), load_ints(zero_points) ^ sign_bits(true),
              offsets);
    to += 4;
    ROLLED
    for (u32 tap = 0; tap < taps; tap += 2, from += 2 * stride, to += 4) {
      const i8 *second = tap + 1 < taps ? from + stride : zero_points;
      pair_taps(load_ints(from) ^ sign_bits(true), load_ints(second) ^ sign_bits(true), pairs);
      for (u32 v = 0; v < 4; v++) {
        to[v] = subtract_pairs(pairs[v], offsets[v]);
        starts[v] -= dot_pairs(to[v], input_zero);
      }
    }
    for (u32 v = 0; v < 4; v++) first[v] = starts[v];
    store_ints(chunk->padding + c, (input_zero | input_zero << 8) ^ sign_bits(input->is_signed));
  }
  chunk->rescaler = make_rescaler(&self->rescaling, &self->epilogue, self->scales + channel,
                                  self->epilogue.bias + channel, chunk->scales, chunk->channels);
}

INLINE void convolve(const Chunk *chunk, const u8 **taps, void *output, Ints flip) {
  const Rescaler rescaler = chunk->rescaler;
  const Ints *weights = chunk->vectors;
  const u8 **taps_end = taps + 2 * chunk->pairs;
  u32 channels = chunk->channels;
  ROLLED
  for (u32 c = 0; c < channels; c += VECTOR_BYTES) {
    Ints sums[4], pairs[4], ordered[4];
    for (u32 v = 0; v < 4; v++) sums[v] = *weights++;
    ROLLED
    for (const u8 **tap = taps; tap != taps_end; tap += 2, weights += 4) {
      pair_taps(load_ints(tap[0] + c) ^ flip, load_ints(tap[1] + c) ^ flip, pairs);
      for (u32 v = 0; v < 4; v++) sums[v] = ints_now(sums[v] + dot_pairs(pairs[v], weights[v]));
    }
    zip(sums[0], sums[1], ordered);
    zip(sums[2], sums[3], ordered + 2);
    rescale(&rescaler, ordered, c, output, channels - c);
  }
}

NOINLINE void convolve_unsigned(const Chunk *chunk, const u8 **taps, void *output) {
  convolve(chunk, taps, output, 0);
}

NOINLINE void convolve_signed(const Chunk *chunk, const u8 **taps, void *output) {
  convolve(chunk, taps, output, sign_bits(true));
}

INLINE void find_taps(const Window *window, const u8 *input, const u8 *padding, Pixel pixel,
                      const u8 **taps) {
  Span y = taps_inside(&window->y, pixel.y), x = taps_inside(&window->x, pixel.x);
  u32 across = window->x.taps, count = window->y.taps * across;
  ROLLED
  for (u32 tap = y.count * x.count == count ? count : 0; tap <= count; tap++) taps[tap] = padding;
  input += input_offset(window, pixel.image, y.first_input, x.first_input);
  taps += y.first_tap * across + x.first_tap;
  u32 step_y = input_offset(window, 0, window->y.dilation, 0);
  u32 step_x = input_offset(window, 0, 0, window->x.dilation);
  ROLLED
  for (; y.count; y.count--, taps += across, input += step_y) {
    ROLLED
    for (u32 tap = 0; tap < x.count; tap++) taps[tap] = input + tap * step_x;
  }
}

KERNEL(integer_depthwise, IntegerDepthwise) {
  const Window *window = &self->window;
  Chunk chunk;
  const u8 *taps[MAX_INTEGER_TAPS + 1];
  for (u32 channel = 0; channel < window->channels; channel += CHUNK) {
    prepare(self, channel, &chunk);
    Pixel pixel = output_pixel(window, first);
    for (u32 item = first; item < end; item++) {
      find_taps(window, self->input + channel, chunk.padding, pixel, taps);
      u32 offset = item * window->channels + channel;
      void *output = (u8 *)self->output + offset * self->rescaling.item_size;
      (self->rescaling.input.is_signed ? convolve_signed : convolve_unsigned)(&chunk, taps, output);
      if (self->rescaling.item_size > 1)
        finish_run(&self->epilogue, output, offset, chunk.channels);
      if (++pixel.x == window->x.output_size) pixel = output_pixel(window, item + 1);
    }
  }
}
