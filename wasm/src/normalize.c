// Softmax and normalization. An item is one row.
#include "elementary.h"

enum { SUM_BLOCK = 16 * BUNDLE_LANES };

// What is added up along a row; it may also store something at `to`, for `count` lanes at most.
typedef Bundle Term(Bundle deviation, float *to, u32 count);

// Adds blocks in float32 and their sums in double, so that long rows lose nothing.
INLINE double sum_row(Term term, const float *from, Floats center, float *to, u32 size) {
  double total = 0;
  while (size >= BUNDLE_LANES) {
    Floats sum = 0.0f;
    u32 bundles = MIN(size, SUM_BLOCK) / BUNDLE_LANES;
    size -= bundles * BUNDLE_LANES;
    ROLLED
    for (; bundles; bundles--, from += BUNDLE_LANES, to += BUNDLE_LANES) {
      sum += sum_vectors(term(load_bundle(from) - repeated(center), to, BUNDLE_LANES));
    }
    total += sum_lanes(sum);
  }
  if (!size) return total;
  // A stray subnormal beyond the row would be slow.
  Bundle rest = keep_first(load_bundle(from), size, repeated(center)) - repeated(center);
  return total + sum_lanes(sum_vectors(keep_first(term(rest, to, size), size, 0.0f)));
}

INLINE Bundle stored_exp(Bundle deviation, float *to, u32 count) {
  Bundle e = exp_of_nonpositive(deviation);
  store_bundle(to, e, count);
  return e;
}

INLINE Bundle deviation(Bundle deviation, float *, u32) {
  return deviation;
}

INLINE Bundle squared_deviation(Bundle deviation, float *, u32) {
  return deviation * deviation;
}

// May pass over a NaN and its neighbours; it reaches the sum all the same.
INLINE float row_max(const float *from, u32 size) {
  Floats highest = -INFINITY;
  ROLLED
  for (; size >= BUNDLE_LANES; size -= BUNDLE_LANES, from += BUNDLE_LANES) {
    highest = at_least(highest, max_vectors(load_bundle(from)));
  }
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
    float mean = self->is_centred ? sum_row(deviation, from, 0.0f, to, size) / size : 0;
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
