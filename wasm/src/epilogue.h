// `activation(sum * scale + bias + residual) * gate`, as products and convolutions end.
#pragma once

#include "elementary.h"

typedef struct {
  const float *bias;
  const float *residual, *gate;  // at least one is null
  float scale, low, high;
  Operation *activation;  // or null; it follows the clamp
} Epilogue;

// What a kernel does in registers, where it leaves the rest to `finish_run`.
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

INLINE bool has_late_part(const Epilogue *epilogue) {
  return epilogue->activation || epilogue->gate;
}

// Each completes `count` values in place, whose residual or gate starts at `offset`. They start
// from the sums, from after the early part, and from after the clamp.
void finish_sums(const Epilogue *epilogue, float *values, const float *bias, i32 offset, u32 count);
void finish_run(const Epilogue *epilogue, float *values, i32 offset, u32 count);
void activate(const Epilogue *epilogue, float *values, i32 offset, u32 count);
