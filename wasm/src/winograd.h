// What Winograd's transforms and their repair share.
#pragma once

#include "epilogue.h"
#include "window.h"

enum { MAX_TILE = 4, MAX_POINTS = MAX_TILE + 2 };
enum { CHANNEL_MULTIPLE = 4 };  // the host sends no other counts, so vectors are whole
static_assert(CHANNEL_MULTIPLE % LANES == 0);

// Tiles of 2 interpolate at 0, 1, -1 and infinity; tiles of 4 at 0, A, -A, B, -B and infinity.
static const float A = 0.75f, B = 1.5f;  // these lose fewer digits than the usual 1 and 2

// The top left output pixel of a tile.
INLINE Pixel tile_corner(const Window *window, u32 index, u32 tile) {
  u32 across = divide_up(window->x.output_size, tile);
  u32 down = divide_up(window->y.output_size, tile);
  return (Pixel){index / across / down, index / across % down * tile, index % across * tile};
}
