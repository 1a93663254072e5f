// The inner loop of matrix products and convolutions: a few rows of A times panels of B.
//
// A is read where it lies, one element at a time. B is packed as `[panel][depth][PANEL_WIDTH]`.
#pragma once

#include "epilogue.h"

// Ten sums, two vectors of B, an element of A and a copy of it fit the 16 registers of x86-64.
enum { TILE_ROWS = 5, SPAN_VECTORS = 2, SPAN_WIDTH = SPAN_VECTORS * LANES };

// A span of columns is a whole panel with SIMD. Panels are as wide without, so one plan serves all.
enum { PANEL_WIDTH = 8 };

// A stretch of the inner dimension along which each row of A is dense.
typedef struct {
  const float *rows[TILE_ROWS];
  u32 start, depth;
} Segment;

// A few rows of the output. Strides count elements.
typedef struct {
  const Segment *segments, *segments_end;
  const float *panels;
  u32 panel_stride;
  float *output;
  i32 output_stride, residual_stride;
  Epilogue epilogue;
} Strip;

void multiply_strip(const Strip *strip, u32 rows, u32 columns);
