#include "epilogue.h"

alignas(16) const float zeros[ZERO_COUNT];

void finish_run(const Epilogue *epilogue, float *output, u32 offset, u32 count) {
  if (epilogue->residual) {
    const float *residual = epilogue->residual + offset;
    float *values = output + offset;
    Floats low = epilogue->low, high = epilogue->high;
    ROLLED
    for (i32 left = count; left > 0; left -= LANES, values += LANES, residual += LANES) {
      store_first(values, clamp(load(values) + load(residual), low, high), left);
    }
  }
  activate(epilogue, output + offset, count);
}
