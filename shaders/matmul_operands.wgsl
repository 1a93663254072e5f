// The parameters and buffers of a matrix product or a convolution.

#include "epilogue.wgsl"

// Tiles across the columns, down the rows, and through the batches; then splits.
#do parameters(grid="vec4u")
#do parameters(inner="u32", inner_per_split="u32", split_stride="u32")
#do parameters(a_strides="vec4u", b_strides="vec4u")

{{ access.declare(4, "a", "read", "vec4f" if wide_a else "f32") }}
{{ access.quad_input(5, "b", wide_b) }}

struct Element {
    index: u32,
    exists: bool,
}

// Both give `element_at(row_of(batch, row), column_of(k))`, the place of an element of A.
#if convolves
#include "matmul_windows.wgsl"
#else
#include "matmul_strides.wgsl"
#endif
