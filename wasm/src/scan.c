// Kernels that walk the middle axis of `[outer, size, inner]` in order, carrying some state.
// An item is up to SCAN_WIDTH neighbours in `[outer, inner]`.
#include "base.h"

enum { SCAN_WIDTH = 64 };

typedef struct {
  const void *input;
  void *output;
  u32 size, inner;
  u32 is_exclusive, is_reversed;
} Scan;

typedef struct {
  const void *input;
  i32 *output;
  u32 size, inner;
} Search;

typedef struct {
  u32 outer, start, width;
} Block;

INLINE Block find_block(u32 item, u32 inner) {
  u32 blocks = divide_up(inner, SCAN_WIDTH), start = item % blocks * SCAN_WIDTH;
  return (Block){item / blocks, start, MIN(SCAN_WIDTH, inner - start)};
}

#define SCAN(name, Type, Sum)                                                       \
  KERNEL(name, Scan) {                                                              \
    for (u32 item = first; item < end; item++) {                                    \
      Block block = find_block(item, self->inner);                                  \
      Sum sums[SCAN_WIDTH];                                                         \
      for (u32 step = 0; step < self->size; step++) {                               \
        u32 position = self->is_reversed ? self->size - 1 - step : step;            \
        u32 at = (block.outer * self->size + position) * self->inner + block.start; \
        ROLLED                                                                      \
        for (u32 i = 0; i < block.width; i++) {                                     \
          Sum before = step ? sums[i] : 0;                                          \
          sums[i] = before + ((const Type *)self->input)[at + i];                   \
          ((Type *)self->output)[at + i] = self->is_exclusive ? before : sums[i];   \
        }                                                                           \
      }                                                                             \
    }                                                                               \
  }

// Finds the first NaN, or else the first value that no other `beats`.
#define SEARCH(name, Type, beats)                                                        \
  KERNEL(name, Search) {                                                                 \
    for (u32 item = first; item < end; item++) {                                         \
      Block block = find_block(item, self->inner);                                       \
      const Type *values = (const Type *)self->input + block.start;                      \
      values += block.outer * self->size * self->inner;                                  \
      i32 *found = self->output + block.outer * self->inner + block.start;               \
      Type best[SCAN_WIDTH];                                                             \
      for (u32 position = 0; position < self->size; position++, values += self->inner) { \
        ROLLED                                                                           \
        for (u32 i = 0; i < block.width; i++) {                                          \
          Type x = values[i];                                                            \
          if (position == 0 || x beats best[i] || (x != x && best[i] == best[i])) {      \
            best[i] = x;                                                                 \
            found[i] = position;                                                         \
          }                                                                              \
        }                                                                                \
      }                                                                                  \
    }                                                                                    \
  }

#define KERNELS(type_name, Type, Sum)  \
  SCAN(scan_##type_name, Type, Sum)    \
  SEARCH(arg_max_##type_name, Type, >) \
  SEARCH(arg_min_##type_name, Type, <)

KERNELS(float32, float, double)
KERNELS(int32, i32, u32)
KERNELS(uint32, u32, u32)
KERNELS(int64, i64, u64)
KERNELS(uint64, u64, u64)
