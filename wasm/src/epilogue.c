#include "epilogue.h"

alignas(16) const float zeros[ZERO_COUNT];

void finish_sums(const Epilogue *epilogue, float *values, const float *bias, i32 offset,
                 u32 count) {
  EarlyEpilogue early = early_part(epilogue);
  ROLLED
  for (u32 i = 0; i < count; i += LANES) {
    store_first(values + i, finish_early(early, load(values + i), load(bias + i)), count - i);
  }
  finish_run(epilogue, values, offset, count);
}

void finish_run(const Epilogue *epilogue, float *values, i32 offset, u32 count) {
  if (epilogue->residual) {
    const float *residual = epilogue->residual + offset;
    Floats low = epilogue->low, high = epilogue->high;
    ROLLED
    for (u32 i = 0; i < count; i += LANES) {
      store_first(values + i, clamp(load(values + i) + load(residual + i), low, high), count - i);
    }
  }
  activate(epilogue, values, offset, count);
}

void activate(const Epilogue *epilogue, float *values, i32 offset, u32 count) {
  if (epilogue->activation) epilogue->activation(values, values, nullptr, nullptr, count);
  if (!epilogue->gate) return;
  const float *gate = epilogue->gate + offset;
  VECTORIZED
  for (u32 i = 0; i < count; i++) values[i] *= gate[i];
}
