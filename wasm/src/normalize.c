// Softmax and normalization. An item is one row.
#include "elementary.h"

enum { SUM_BLOCK = 64 * LANES };

// What is added up along a row; it may also store something at `to`, for `count` lanes at most.
typedef Floats Term(Floats x, Floats center, float *to, u32 count);

// Adds blocks in float32 and their sums in double, so that long rows lose nothing.
INLINE double sum_row(Term term, const float *from, float center, float *to, u32 size) {
  double total = 0;
  while (size >= 2 * LANES) {
    Floats even = 0.0f, odd = 0.0f;
    u32 pairs = MIN(size, SUM_BLOCK) / (2 * LANES);
    size -= pairs * 2 * LANES;
    ROLLED
    for (; pairs; pairs--, from += 2 * LANES, to += 2 * LANES) {
      even += term(load(from), center, to, LANES);
      odd += term(load(from + LANES), center, to + LANES, LANES);
    }
    total += sum_lanes(even + odd);
  }
  ROLLED
  for (i32 left = size; left > 0; left -= LANES, from += LANES, to += LANES) {
    total += sum_lanes(keep_first(term(load(from), center, to, left), left, 0.0f));
  }
  return total;
}

INLINE Floats stored_exp(Floats x, Floats center, float *to, u32 count) {
  Floats e = exp_of_nonpositive(x - center);
  store_first(to, e, count);
  return e;
}

INLINE Floats deviation(Floats x, Floats center, float *, u32) {
  return x - center;
}

INLINE Floats squared_deviation(Floats x, Floats center, float *, u32) {
  return (x - center) * (x - center);
}

// Passes over NaN, which reaches the sum all the same.
INLINE float row_max(const float *from, u32 size) {
  Floats highest = -INFINITY;
  ROLLED
  for (; size >= LANES; size -= LANES, from += LANES) highest = at_least(highest, load(from));
  return max_lanes(at_least(highest, keep_first(load(from), size, -INFINITY)));
}

typedef struct {
  const float *input;
  float *output;
  u32 size;
} Softmax;

KERNEL(softmax, Softmax) {
  u32 size = self->size;
  for (u32 row = first; row < end; row++) {
    const float *from = self->input + row * size;
    float *to = self->output + row * size;
    float scale = 1 / sum_row(stored_exp, from, row_max(from, size), to, size);
    VECTORIZED
    for (u32 i = 0; i < size; i++) to[i] *= scale;
  }
}

typedef struct {
  const float *input;
  float *output;
  u32 size;
  float epsilon;
  u32 is_centred;
  const float *scale, *bias;  // either may be null
} Normalize;

KERNEL(normalize, Normalize) {
  u32 size = self->size;
  for (u32 row = first; row < end; row++) {
    const float *from = self->input + row * size;
    float *to = self->output + row * size;
    float mean = self->is_centred ? sum_row(deviation, from, 0, to, size) / size : 0;
    double variance = sum_row(squared_deviation, from, mean, to, size) / size;
    // In a nearly flat row the mean's own rounding error would pass for a signal, so measure it.
    bool is_flat = variance < (double)mean * mean;
    double error = is_flat ? sum_row(deviation, from, mean, to, size) / size : 0;
    variance = MAX(0, variance - error * error);
    float factor = 1 / __builtin_sqrt(variance + self->epsilon);
    ROLLED
    for (u32 i = 0; i < size; i += LANES) {
      Floats x = (load(from + i) - mean - (float)error) * factor;
      if (self->scale) x *= load(self->scale + i);
      if (self->bias) x += load(self->bias + i);
      store_first(to + i, x, size - i);
    }
  }
}
