// A few vectors that go through a long formula in step.
//
// Each operation of a polynomial waits for the one before, and a processor does not look far enough
// ahead to start on the next vector meanwhile. Operators work on a bundle as they do on a vector.
#pragma once

#include "vector.h"

enum { BUNDLE_VECTORS = 4, BUNDLE_LANES = BUNDLE_VECTORS * LANES };

typedef float Bundle __attribute__((ext_vector_type(BUNDLE_LANES), aligned(4)));
typedef i32 IntBundle __attribute__((ext_vector_type(BUNDLE_LANES), aligned(4)));

#define OVERLOADED INLINE __attribute__((overloadable))

typedef union {
  Bundle whole;
  Floats vectors[BUNDLE_VECTORS];
} BundleParts;

#define PART(bundle, v) ((BundleParts){bundle}).vectors[v]

// The bundle whose vector `v` is `expression`. They are computed here, one after another.
#define EACH_VECTOR(expression)                                                 \
  ({                                                                            \
    BundleParts each;                                                           \
    UNROLLED                                                                    \
    for (u32 v = 0; v < BUNDLE_VECTORS; v++) each.vectors[v] = now(expression); \
    each.whole;                                                                 \
  })

INLINE Bundle repeated(Floats x) {
  BundleParts copies;
  for (u32 v = 0; v < BUNDLE_VECTORS; v++) copies.vectors[v] = x;
  return copies.whole;
}

INLINE Bundle fetch(const volatile void *from) {
  return repeated(now(*(const volatile float *)from));
}

// Loaded where it is used. Constants made ahead of a loop would take the bundles' registers.
#define FETCHED(Type, x)                  \
  ({                                      \
    static const volatile Type value = x; \
    fetch(&value);                        \
  })
#define constant(x) FETCHED(float, x)
#define int_constant(x) BIT_CAST(IntBundle, FETCHED(i32, x))

// As `now`.
INLINE Bundle in_step(Bundle x) {
  return EACH_VECTOR(PART(x, v));
}

OVERLOADED Bundle multiply_add(Bundle a, Bundle b, Bundle c) {
  return EACH_VECTOR(multiply_add(PART(a, v), PART(b, v), PART(c, v)));
}

OVERLOADED Bundle at_least(Bundle x, Bundle low) {
  return EACH_VECTOR(at_least(PART(x, v), PART(low, v)));
}

OVERLOADED Bundle at_most(Bundle x, Bundle high) {
  return EACH_VECTOR(at_most(PART(x, v), PART(high, v)));
}

OVERLOADED Bundle clamp(Bundle x, Bundle low, Bundle high) {
  return at_most(at_least(x, low), high);
}

INLINE Bundle load_bundle(const float *from) {
  return *(const Bundle *)from;
}

// Stores the first `count` lanes, or all if there are no more than that.
INLINE void store_bundle(float *to, Bundle x, u32 count) {
  x = in_step(x);
  if (count >= BUNDLE_LANES) {
    *(Bundle *)to = x;
    return;
  }
  BundleParts parts = {x};
  ROLLED
  for (u32 i = 0; i < count; i += LANES) store_first(to + i, parts.vectors[i / LANES], count - i);
}

OVERLOADED Bundle keep_first(Bundle x, u32 count, Bundle filler) {
  return EACH_VECTOR(keep_first(PART(x, v), count - v * LANES, PART(filler, v)));
}

INLINE Floats sum_vectors(Bundle x) {
  return (PART(x, 0) + PART(x, 1)) + (PART(x, 2) + PART(x, 3));
}

INLINE Floats max_vectors(Bundle x) {
  return at_least(at_least(PART(x, 0), PART(x, 1)), at_least(PART(x, 2), PART(x, 3)));
}
