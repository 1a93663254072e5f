// Moving elements without looking at them.
#pragma once

#include "base.h"

// Rows and columns of elements. Strides count bytes.
typedef struct {
  u8 *data;
  i32 row_stride, column_stride;
} Plane;

void copy_bytes(void *to, const void *from, u32 count);
void copy_plane(Plane to, Plane from, u32 rows, u32 columns, u32 item_size);

// Runs a statement with `Item` as the unsigned type of that many bytes.
#define WITH_ITEM_TYPE(item_size, ...) \
  switch (item_size) {                 \
    case 1: {                          \
      typedef u8 Item;                 \
      __VA_ARGS__;                     \
    } break;                           \
    case 2: {                          \
      typedef u16 Item;                \
      __VA_ARGS__;                     \
    } break;                           \
    case 4: {                          \
      typedef u32 Item;                \
      __VA_ARGS__;                     \
    } break;                           \
    default: {                         \
      typedef u64 Item;                \
      __VA_ARGS__;                     \
    }                                  \
  }
