// The rows of A when a convolution is taken as a matrix product: one patch of the input for each
// output pixel, in the order `[y tap][x tap][channel]`. No matrix of them is ever made.
#pragma once

#include "microkernel.h"
#include "window.h"

// The inner dimension is cut into passes of at most this. That keeps a tile of A in the first
// cache, and makes long sums accurate.
enum { MAX_PASS_DEPTH = 640 };
static_assert(MAX_PASS_DEPTH <= ZERO_COUNT);

typedef enum : u32 {
  PATCHES_IN_PLACE,    // each tap is a segment
  PATCHES_COPIED,      // for few channels; a pass is then whole rows of the window
  PATCHES_TRANSPOSED,  // in place, for a transposed convolution
} PatchMode;

typedef struct {
  Window window;
  u32 group_channels;
  PatchMode mode;
} Patches;

// The rows `first`, `first + step` and so on, within one pass.
typedef struct {
  u32 first, step, count;
  u32 start, depth;
} Rows;

typedef struct {
  Segment segments[MAX_PASS_DEPTH];
  float copies[TILE_ROWS][MAX_PASS_DEPTH + LANES];
} PatchScratch;

// Fills `scratch->segments`, and returns how many there are.
u32 find_patches(const Patches *patches, const float *input, Rows rows, PatchScratch *scratch);
