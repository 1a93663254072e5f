// Fused element-wise expressions and strided copies. An item is a tile of the last two axes.
//
// Every input and every instruction has a slot that holds its values for one tile. An input whose
// tile is already dense is read in place, and the last instruction writes in place when it can.
#include "copy.h"

enum { MAX_AXES = 18, MAX_SLOTS = 256, MAP_SCRATCH_BYTES = 65536 };

typedef struct {
  Plane first_tile;
  const i32 *steps;  // bytes from one tile to the next along each axis of the grid
  u32 item_size;
  u32 scratch_offset;
  u32 is_uniform;  // whether it is the same element throughout
} Operand;

typedef struct {
  Operation *operation;
  u32 slots[3];
  u32 scratch_offset;
} Instruction;

typedef struct {
  u32 axis_count;
  const u32 *grid;  // tiles along each axis; the last two are those of rows and columns
  u32 rows, columns, tile_rows, tile_columns;
  Operand output;
  u32 input_count;
  const Operand *inputs;
  u32 instruction_count;
  const Instruction *instructions;
} Map;

typedef struct {
  u32 position[MAX_AXES];
  u32 rows, columns;
} Tile;

INLINE void find_tile(const Map *map, u32 item, Tile *tile) {
  for (u32 axis = map->axis_count; axis--; item /= map->grid[axis]) {
    tile->position[axis] = item % map->grid[axis];
  }
  const u32 *last = tile->position + map->axis_count - 2;
  tile->rows = MIN(map->tile_rows, map->rows - last[0] * map->tile_rows);
  tile->columns = MIN(map->tile_columns, map->columns - last[1] * map->tile_columns);
}

INLINE Plane plane_at(const Map *map, const Operand *operand, const Tile *tile) {
  Plane plane = operand->first_tile;
  ROLLED
  for (u32 axis = 0; axis < map->axis_count; axis++) {
    plane.data += (i32)tile->position[axis] * operand->steps[axis];
  }
  return plane;
}

INLINE Plane dense_plane(void *data, u32 columns, u32 item_size) {
  return (Plane){data, columns * item_size, item_size};
}

INLINE bool is_dense(Plane plane, const Tile *tile, u32 item_size) {
  return plane.column_stride == (i32)item_size &&
         (tile->rows == 1 || plane.row_stride == (i32)(tile->columns * item_size));
}

INLINE void evaluate(const Map *map, const Tile *tile, void **slots, u8 *scratch) {
  for (u32 i = 0; i < map->input_count; i++) {
    const Operand *input = &map->inputs[i];
    if (input->is_uniform) continue;
    Plane plane = plane_at(map, input, tile);
    slots[i] = plane.data;
    if (!is_dense(plane, tile, input->item_size)) {
      slots[i] = scratch + input->scratch_offset;
      copy_plane(dense_plane(slots[i], tile->columns, input->item_size), plane, tile->rows,
                 tile->columns, input->item_size);
    }
  }
  u32 item_size = map->output.item_size;
  Plane output = plane_at(map, &map->output, tile);
  bool in_place = is_dense(output, tile, item_size);
  void *result = nullptr;
  for (u32 i = 0; i < map->instruction_count; i++) {
    const Instruction *next = &map->instructions[i];
    bool is_last = i + 1 == map->instruction_count;
    result = is_last && in_place ? output.data : scratch + next->scratch_offset;
    next->operation(result, slots[next->slots[0]], slots[next->slots[1]], slots[next->slots[2]],
                    tile->rows * tile->columns);
    slots[map->input_count + i] = result;
  }
  if (!in_place) {
    copy_plane(output, dense_plane(result, tile->columns, item_size), tile->rows, tile->columns,
               item_size);
  }
}

KERNEL(map, Map) {
  alignas(16) u8 scratch[MAP_SCRATCH_BYTES];
  void *slots[MAX_SLOTS];
  for (u32 i = 0; i < self->input_count; i++) {
    const Operand *input = &self->inputs[i];
    if (!input->is_uniform) continue;
    slots[i] = scratch + input->scratch_offset;
    copy_plane(dense_plane(slots[i], 0, input->item_size), input->first_tile, 1,
               self->tile_rows * self->tile_columns, input->item_size);
  }
  for (u32 item = first; item < end; item++) {
    Tile tile;
    find_tile(self, item, &tile);
    evaluate(self, &tile, slots, scratch);
  }
}

// A map of one input and no instructions.
KERNEL(copy, Map) {
  for (u32 item = first; item < end; item++) {
    Tile tile;
    find_tile(self, item, &tile);
    copy_plane(plane_at(self, &self->output, &tile), plane_at(self, self->inputs, &tile), tile.rows,
               tile.columns, self->output.item_size);
  }
}
