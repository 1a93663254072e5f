// The last step of packing Winograd's filters, for a host that has no fast product of its own.
#include "base.h"

enum { COLUMNS_AT_ONCE = 512 };  // so that their terms stay in the first cache

// A function of its own, so that an engine soon recompiles it with its optimiser.
NOINLINE void mix_row(const float *factors, u32 count, const float *terms, u32 stride, float *sums,
                      u32 columns) {
  __builtin_memset(sums, 0, columns * sizeof(float));
  for (u32 term = 0; term < count; term++, terms += stride) {
    float factor = factors[term];
    if (factor == 0) continue;  // as most are
    VECTORIZED
    for (u32 i = 0; i < columns; i++) sums[i] += factor * terms[i];
  }
}

// `product[rows, columns] = matrix[rows, count] @ terms[count, columns]`
void EXPORT(mix)(const float *matrix, const float *terms, float *product, u32 rows, u32 count,
                 u32 columns) {
  for (u32 first = 0; first < columns; first += COLUMNS_AT_ONCE) {
    for (u32 row = 0; row < rows; row++) {
      mix_row(matrix + row * count, count, terms + first, columns, product + row * columns + first,
              MIN(COLUMNS_AT_ONCE, columns - first));
    }
  }
}
