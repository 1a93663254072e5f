#include "quantize.h"

#include "byte_groups.h"

Rescaler make_rescaler(const Rescaling *rescaling, const Epilogue *epilogue,
                       const float *weight_scales, const float *bias, float *scales, u32 count) {
  Floats input_scale = rescaling->input.parameters[0];
  EarlyEpilogue early = early_part(epilogue);
  ROLLED
  for (u32 i = 0; i < divide_up(count, VECTOR_BYTES) * VECTOR_BYTES; i += LANES) {
    // Lanes beyond the count are thrown away, but a stray subnormal there would be slow.
    store(scales + i, i < count ? load(weight_scales + i) * input_scale * early.scale : 0.0f);
  }
  Encoder encoder = {.low = early.low, .high = early.high};
  if (rescaling->item_size == 1) {
    encoder = make_encoder(rescaling->zero_point, rescaling->is_signed, early.low, early.high);
  }
  return (Rescaler){scales, bias, rescaling->item_size, encoder};
}

void rescale_run(const Rescaler *shared, const i32 *sums, void *output, u32 count) {
  const Rescaler rescaler = *shared;
  ROLLED
  for (u32 column = 0; column < count; column += VECTOR_BYTES) {
    Ints some[4];
    for (u32 v = 0; v < 4; v++) some[v] = load_ints(sums + column + v * LANES);
    rescale(&rescaler, some, column, output, count - column);
  }
}

// Rows of float32 or of codes.
typedef struct {
  const void *input;
  void *output;
  Quantization quantization;
  u32 is_float;
  u32 columns, row_stride;
} Recoding;

typedef struct {
  Floats scale;
  Encoder encoder;
  Ints flip;
} CodeReader;

INLINE CodeReader make_reader(const Quantization *quantization) {
  Encoder encoder = make_encoder(unsigned_zero_point(quantization), false, -INFINITY, INFINITY);
  return (CodeReader){quantization->parameters[0], encoder, sign_bits(quantization->is_signed)};
}

// Unsigned codes from element `at`, of which the first `count` matter.
INLINE Ints read_codes(const Recoding *self, const CodeReader *reader, u32 at, u32 count) {
  if (!self->is_float) return load_ints((const u8 *)self->input + at) ^ reader->flip;
  Floats steps[4] = {};
  UNROLLED
  for (u32 v = 0; v < 4; v++) {
    if (count <= v * LANES) break;
    Floats quotient = load((const float *)self->input + at + v * LANES) / reader->scale;
    steps[v] = now(quotient == quotient ? quotient : 0.0f);
  }
  return encode(&reader->encoder, steps);
}

// To dense rows of codes. An item is a row.
KERNEL(quantize, Recoding) {
  CodeReader reader = make_reader(&self->quantization);
  for (u32 row = first; row < end; row++) {
    u8 *to = (u8 *)self->output + row * self->columns;
    ROLLED
    for (u32 column = 0; column < self->columns; column += VECTOR_BYTES) {
      u32 left = self->columns - column;
      Ints codes = read_codes(self, &reader, row * self->row_stride + column, left);
      store_first_bytes(to + column, codes ^ reader.flip, left);
    }
  }
}

// To the A of an integer product: codes less their zero point, in the pairs of `decode_pairs`.
// Rows are padded with zeros to a multiple of four codes. An item is a row.
INLINE void widen_rows(const Recoding *self, u32 first, u32 end) {
  CodeReader reader = make_reader(&self->quantization);
  Ints offsets = doubled(unsigned_zero_point(&self->quantization));
  u32 row_pairs = divide_up(self->columns, 4) * 2, spare = -self->columns % 4;
  for (u32 row = first; row < end; row++) {
    float *to = (float *)self->output + row * row_pairs;
    ROLLED
    for (u32 pair = 0; pair < row_pairs; pair += 2 * LANES) {
      Ints codes =
          read_codes(self, &reader, row * self->row_stride + 2 * pair, self->columns - 2 * pair);
      Ints pairs[2];
      zip(subtract_pairs(even_bytes(codes), offsets), subtract_pairs(odd_bytes(codes), offsets),
          pairs);
      u32 left = row_pairs - pair;
      store_first(to + pair, BIT_CAST(Floats, pairs[0]), left);
      if (left > LANES) store_first(to + pair + LANES, BIT_CAST(Floats, pairs[1]), left - LANES);
    }
    i16 *last = (i16 *)(to + row_pairs - 2);  // codes 0, 2, 1 and 3
    if (spare > 0) last[3] = 0;
    if (spare > 1) last[1] = 0;
    if (spare > 2) last[2] = 0;
  }
}

KERNEL(widen, Recoding) {
  widen_rows(self, first, end);
}

// To the A of byte_product.c, in the room that `widen` would take: unsigned codes less 128, padded
// with the zero point to whole words. As many words follow: every fourth is a `group_start`, and
// the second is the sum of the codes less their zero point.
KERNEL(to_signed_bytes, Recoding) {
#ifdef __wasm_relaxed_simd__
  CodeReader reader = make_reader(&self->quantization);
  i32 zero = unsigned_zero_point(&self->quantization) - 128;
  u32 words = divide_up(self->columns, 4), whole = self->columns / VECTOR_BYTES * VECTOR_BYTES;
  for (u32 row = first; row < end; row++) {
    i32 *to = (i32 *)self->output + row * 2 * words;
    i8 *bytes = (i8 *)to;
    Ints sums = 0;
    ROLLED
    for (u32 column = 0; column < self->columns; column += VECTOR_BYTES) {
      u32 left = self->columns - column;
      Ints codes =
          read_codes(self, &reader, row * self->row_stride + column, left) ^ sign_bits(true);
      store_first_bytes((u8 *)bytes + column, codes, left);
      if (column == whole) break;
      sums = add_dot_sevens(sums, codes, hoisted_ints(0x01010101));
      store_ints(to + words + column / 4, group_start(codes));
    }
    i32 sum = sums[0] + sums[1] + sums[2] + sums[3];
    ROLLED
    for (u32 i = whole; i < 4 * words; i++) {
      if (i >= self->columns) bytes[i] = zero;
      sum += bytes[i];
    }
    to[words + 1] = sum - zero * 4 * (i32)words;
  }
#else
  widen_rows(self, first, end);
#endif
}

enum { RANGE_CHUNK = 4096 };

typedef struct {
  const float *input;
  float *output;
  u32 size;
} Extremes;

// The least and the greatest of some numbers and zero.
static void find_range(const float *from, u32 count, float range[2]) {
  Floats low[4] = {}, high[4] = {};
  ROLLED
  for (; count >= 4 * LANES; count -= 4 * LANES, from += 4 * LANES) {
    UNROLLED
    for (u32 v = 0; v < 4; v++) {
      low[v] = at_most(low[v], load(from + v * LANES));
      high[v] = at_least(high[v], load(from + v * LANES));
    }
  }
  range[0] = -max_lanes(-at_most(at_most(low[0], low[1]), at_most(low[2], low[3])));
  range[1] = max_lanes(at_least(at_least(high[0], high[1]), at_least(high[2], high[3])));
  ROLLED
  for (; count; count--, from++) range[0] = MIN(*from, range[0]), range[1] = MAX(*from, range[1]);
}

// An item is RANGE_CHUNK elements, and gives their range.
KERNEL(find_ranges, Extremes) {
  for (u32 item = first; item < end; item++) {
    u32 start = item * RANGE_CHUNK;
    find_range(self->input + start, MIN(RANGE_CHUNK, self->size - start), self->output + 2 * item);
  }
}

// One item: the scale and the zero point with which unsigned bytes span the input.
KERNEL(fit_range, Extremes) {
  if (first == end) return;
  float range[2];
  find_range(self->input, self->size, range);
  float scale = (range[1] - range[0]) / 255;
  if (scale == 0) scale = 1;
  self->output[0] = scale;
  self->output[1] = __builtin_rintf(MIN((0 - range[0]) / scale, 255.0f));
}
