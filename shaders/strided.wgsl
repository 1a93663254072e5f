// For kernels that walk strided views of one shape, an invocation to a position.

#include "division.wgsl"
#do parameters(count="u32", rank="u32")
// Of the indexed table: the first row that is bound, the count of them, and their stride.
#do parameters(first_row="u32", rows="u32", row_stride="u32")
// Between the four elements of a wide position.
#do parameters(lane_strides="PerBinding")
// Two vectors an axis, innermost first: its size, then its stride in each buffer.
#do parameters(axes=("vec4u", 2 * MAX_MAP_RANK))
#if literals is defined and literals
#do parameters(literals=("vec4u", literals | length))
#endif

// The index of a position in each buffer. Negative strides work by wrapping.
fn locate(position: u32) -> PerBinding {
    return locate_along(0u, p.rank, position);
}

fn locate_along(first_axis: u32, end_axis: u32, position: u32) -> PerBinding {
    var indices = PerBinding();
    var left = position;
    for (var axis = first_axis; axis < end_axis; axis++) {
        var coordinate = left;
        if axis + 1u < end_axis {
            let parts = divide(left, p.axes[2u * axis].x);
            left = parts.x;
            coordinate = parts.y;
        }
        indices[0] += coordinate * p.axes[2u * axis];
        indices[1] += coordinate * p.axes[2u * axis + 1u];
    }
    return indices;
}
