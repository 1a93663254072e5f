// Between float32 and 8-bit codes, at the two ends of an integer product.
#pragma once

#include "epilogue.h"
#include "packed.h"

// Rounds to unsigned bytes, and then flips them if they are to be signed.
typedef struct {
  Floats low, high;
  Ints offset, flip;
} Encoder;

INLINE Encoder make_encoder(i32 zero_point, bool is_signed, Floats low, Floats high) {
  i32 zero = zero_point + (is_signed ? 128 : 0);
  Floats least = (float)-zero, most = (float)(255 - zero);
  return (Encoder){clamp(low, least, most), clamp(high, least, most), BIT_CAST(i32, ROUNDER) - zero,
                   sign_bits(is_signed)};
}

// `saturate(round_even(clamp(x)) + zero_point)` for four vectors, as one of bytes.
INLINE Ints encode(const Encoder *encoder, const Floats x[4]) {
  Ints codes[4];
  UNROLLED
  for (u32 v = 0; v < 4; v++) {
    codes[v] = BIT_CAST(Ints, clamp(x[v], encoder->low, encoder->high) + hoisted(ROUNDER)) -
               encoder->offset;
  }
  return pack_bytes(codes) ^ encoder->flip;
}

// How the input of an integer product is coded.
typedef struct {
  const float *parameters;  // the scale and the zero point
  u32 is_signed;
} Quantization;

// The zero point among the input's codes once they are flipped to unsigned.
INLINE i32 unsigned_zero_point(const Quantization *quantization) {
  return (i32)quantization->parameters[1] + (quantization->is_signed ? 128 : 0);
}

// What an integer product has beside its epilogue.
typedef struct {
  Quantization input;
  u32 item_size;  // of the output: 4 for float32, or 1 for codes
  u32 is_signed;
  i32 zero_point;
} Rescaling;

// What becomes of integer sums, prepared for a run of columns.
typedef struct {
  const float *scales, *bias;
  u32 item_size;
  Encoder encoder;  // with the bounds for float32 too
} Rescaler;

// `scales` receives the products of the weights' scales and the others that the sums need.
Rescaler make_rescaler(const Rescaling *rescaling, const Epilogue *epilogue,
                       const float *weight_scales, const float *bias, float *scales, u32 count);

// Stores up to `count` of the VECTOR_BYTES sums from `column`. Float32 still needs `finish_run`.
INLINE void rescale(const Rescaler *self, const Ints sums[4], u32 column, void *output, u32 count) {
  Floats y[4];
  UNROLLED
  for (u32 v = 0; v < 4; v++) {
    u32 at = column + v * LANES;
    y[v] = now(multiply_add(to_floats(sums[v]), load(self->scales + at), load(self->bias + at)));
  }
  if (self->item_size == 1) {
    return store_first_bytes((u8 *)output + column, encode(&self->encoder, y), count);
  }
  UNROLLED
  for (u32 v = 0; v < 4; v++) {
    if (count <= v * LANES) return;
    Floats clamped = clamp(y[v], self->encoder.low, self->encoder.high);
    store_first((float *)output + column + v * LANES, clamped, count - v * LANES);
  }
}

void rescale_run(const Rescaler *rescaler, const i32 *sums, void *output, u32 count);
