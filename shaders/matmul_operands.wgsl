// The parameters and buffers of a matrix product or a convolution.

#import "access.wgsl" as access
#import "members.wgsl" as members
#include "common.wgsl"
#include "epilogue.wgsl"

struct Parameters {
    offsets: PerBinding,
    // Tiles across the columns, down the rows, and through the batches; then splits.
    grid: vec4u,
    a_strides: vec4u,
    b_strides: vec4u,
    inner: u32,
    inner_per_split: u32,
    split_stride: u32,
{{ members.epilogue() }}
#if convolves
    group_channels: u32,
{{ members.window() }}
#endif
}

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
