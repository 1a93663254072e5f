#include "copy.h"

#include "vector.h"

enum { SHORTEST_BULK_COPY = 512 };  // `memory.copy` calls out of the module

INLINE void copy_run(u8 *to, const u8 *from, u32 count) {
  if (count >= SHORTEST_BULK_COPY) {
    __builtin_memcpy(to, from, count);
  } else if (count >= sizeof(Floats)) {
    u32 last = count - sizeof(Floats);  // the last vector may overlap the one before
    ROLLED
    for (u32 at = 0; at < last; at += sizeof(Floats)) {
      store((float *)(to + at), load((const float *)(from + at)));
    }
    store((float *)(to + last), load((const float *)(from + last)));
  } else {
    ROLLED
    while (count--) to[count] = from[count];
  }
}

void copy_bytes(void *to, const void *from, u32 count) {
  copy_run(to, from, count);
}

INLINE u8 *element(Plane plane, i32 row, i32 column) {
  return plane.data + (row * plane.row_stride + column * plane.column_stride);
}

INLINE Plane part(Plane plane, u32 row, u32 column) {
  return (Plane){element(plane, row, column), plane.row_stride, plane.column_stride};
}

INLINE Plane flipped(Plane plane) {
  return (Plane){plane.data, plane.column_stride, plane.row_stride};
}

static void copy_elements(Plane to, Plane from, u32 rows, u32 columns, u32 item_size) {
  if (columns < 8 && columns < rows) {  // keep the inner loop long
    return copy_elements(flipped(to), flipped(from), columns, rows, item_size);
  }
  WITH_ITEM_TYPE(
      item_size, for (u32 row = 0; row < rows; row++) {
        u8 *target = element(to, row, 0), *source = element(from, row, 0);
        ROLLED
        for (u32 left = columns; left; left--) {
          *(Item *)target = *(const Item *)source;
          target += to.column_stride;
          source += from.column_stride;
        }
      })
}

static void fill_rows(Plane to, Plane from, u32 rows, u32 columns, u32 item_size) {
  WITH_ITEM_TYPE(
      item_size, for (u32 row = 0; row < rows; row++) {
        Item *target = (Item *)element(to, row, 0), value = *(const Item *)element(from, row, 0);
        VECTORIZED
        for (u32 column = 0; column < columns; column++) target[column] = value;
      })
}

// For four-byte items, where `to` has dense rows and `from` dense columns.
static void copy_transposing(Plane to, Plane from, u32 rows, u32 columns) {
  u32 whole_rows = rows - rows % LANES, whole_columns = columns - columns % LANES;
  for (u32 row = 0; row < whole_rows; row += LANES) {
    u8 *target = element(to, row, 0), *source = element(from, row, 0);
    ROLLED
    for (u32 column = 0; column < whole_columns; column += LANES, target += sizeof(Floats)) {
      Floats square[LANES];
      for (i32 i = 0; i < LANES; i++, source += from.column_stride) {
        square[i] = load((const float *)source);
      }
      transpose(square);
      for (i32 i = 0; i < LANES; i++) store((float *)(target + i * to.row_stride), square[i]);
    }
  }
  copy_elements(part(to, 0, whole_columns), part(from, 0, whole_columns), whole_rows,
                columns - whole_columns, 4);
  copy_elements(part(to, whole_rows, 0), part(from, whole_rows, 0), rows - whole_rows, columns, 4);
}

void copy_plane(Plane to, Plane from, u32 rows, u32 columns, u32 item_size) {
  bool writes_vectors = to.column_stride == (i32)item_size && columns * item_size >= sizeof(Floats);
  if (writes_vectors && from.column_stride == (i32)item_size) {
    for (; rows; rows--, to.data += to.row_stride, from.data += from.row_stride) {
      copy_run(to.data, from.data, columns * item_size);
    }
  } else if (writes_vectors && from.column_stride == 0) {
    fill_rows(to, from, rows, columns, item_size);
  } else if (writes_vectors && item_size == 4 && from.row_stride == 4) {
    copy_transposing(to, from, rows, columns);
  } else {
    copy_elements(to, from, rows, columns, item_size);
  }
}
