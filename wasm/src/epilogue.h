// `activation(sum * scale + bias + residual)`, as products and convolutions end.
#pragma once

#include "elementary.h"

enum { ZERO_COUNT = 640 };
extern const float zeros[ZERO_COUNT];  // stands in for padding

typedef struct {
  const float *bias;
  const float *residual;  // or null
  float scale, low, high;
  Operation *activation;  // or null; it follows the clamp
} Epilogue;

// What a kernel does in registers, where it leaves any residual and activation to `finish_run`.
typedef struct {
  Floats scale, low, high;
} EarlyEpilogue;

INLINE EarlyEpilogue early_part(const Epilogue *epilogue) {
  if (epilogue->residual) return (EarlyEpilogue){epilogue->scale, -INFINITY, INFINITY};
  return (EarlyEpilogue){epilogue->scale, epilogue->low, epilogue->high};
}

INLINE Floats finish_early(EarlyEpilogue early, Floats sum, Floats bias) {
  return clamp(multiply_add(sum, early.scale, bias), early.low, early.high);
}

// Completes `count` elements from `offset` of an output that has the residual's layout.
void finish_run(const Epilogue *epilogue, float *output, u32 offset, u32 count);

INLINE void activate(const Epilogue *epilogue, float *values, u32 count) {
  if (epilogue->activation) epilogue->activation(values, values, nullptr, nullptr, count);
}
