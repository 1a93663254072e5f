// Gather and scatter between a table `[outer, size, inner]` and picks `[outer, count, inner]`.
#include "copy.h"

enum { INDEXING_WIDTH = 1024 };

typedef struct {
  u8 *table, *picks;
  u32 item_size, size, pick_count, inner;
  const i32 *indices;
  i32 index_strides[3];
} Indexing;

// Moves the picks `[outer, pick, start]` and up to INDEXING_WIDTH after them.
INLINE void move(const Indexing *self, u32 outer, u32 pick, u32 start, bool into_table) {
  u32 item_size = self->item_size, inner = self->inner, width = MIN(INDEXING_WIDTH, inner - start);
  u8 *table = self->table + (outer * self->size * inner + start) * item_size;
  u8 *picks = self->picks + ((outer * self->pick_count + pick) * inner + start) * item_size;
  const i32 *strides = self->index_strides;
  const i32 *index =
      self->indices + (i32)(outer * strides[0] + pick * strides[1] + start * strides[2]);
  if (strides[2] == 0 && width * item_size >= 16) {
    table += *index * inner * item_size;
    return copy_bytes(into_table ? table : picks, into_table ? picks : table, width * item_size);
  }
  WITH_ITEM_TYPE(
      item_size, ROLLED for (u32 i = 0; i < width; i++, index += strides[2]) {
        Item *in_table = (Item *)table + (*index * inner + i), *picked = (Item *)picks + i;
        *(into_table ? in_table : picked) = *(into_table ? picked : in_table);
      })
}

// An item is one block of `inner`, for one pick.
KERNEL(gather, Indexing) {
  u32 blocks = divide_up(self->inner, INDEXING_WIDTH), row = first / blocks;
  u32 outer = row / self->pick_count, pick = row % self->pick_count, block = first % blocks;
  for (u32 item = first; item < end; item++) {
    move(self, outer, pick, block * INDEXING_WIDTH, false);
    if (++block < blocks) continue;
    block = 0;
    if (++pick == self->pick_count) pick = 0, outer++;
  }
}

// An item is one block of `inner`, for all picks in order, so that the last duplicate wins.
KERNEL(scatter, Indexing) {
  u32 blocks = divide_up(self->inner, INDEXING_WIDTH);
  for (u32 item = first; item < end; item++) {
    u32 outer = item / blocks, start = item % blocks * INDEXING_WIDTH;
    for (u32 pick = 0; pick < self->pick_count; pick++) move(self, outer, pick, start, true);
  }
}

typedef struct {
  Operation *combine;
  float *table;  // or any other four bytes
  const float *updates;
  const u32 *indices;
  u32 pick_count, inner;
} Accumulation;

// Combines rows of updates into rows of the table. An item is one block of `inner`, for all picks.
KERNEL(scatter_reduce, Accumulation) {
  for (u32 item = first; item < end; item++) {
    u32 start = item * INDEXING_WIDTH, width = MIN(INDEXING_WIDTH, self->inner - start);
    for (u32 pick = 0; pick < self->pick_count; pick++) {
      float *row = self->table + self->indices[pick] * self->inner + start;
      self->combine(row, row, self->updates + pick * self->inner + start, nullptr, width);
    }
  }
}
