// The left operand of a convolution, read in place. The second batch axis is the group.

#include "window.wgsl"
#do parameters(group_channels="u32")

// An element's index is the sum of its row's and its column's, which wraps for a corner outside.
struct Row {
    window: Window,
    index: u32,
}

struct Column {
    reach: vec2i,
    index: u32,
}

fn index_at(position: vec2i) -> u32 {
#if transposed
    return 0u;  // its taps are spread out, so `element_at` must place each
#else
    return (u32(position.x) * p.input_size.y + u32(position.y)) * p.channels;
#endif
}

fn row_of(batch: vec2u, row: u32) -> Row {
    let window = window_of(row);
    let image = {{ "0u" if transposed else "window.image * p.channels" }};
    return Row(window, image + index_at(window.corner) + batch.y * p.group_channels);
}

fn column_of(k: u32) -> Column {
    let tap = divide(k, p.group_channels);
    let reach = reach_of(tap.x);
    return Column(reach, index_at(reach) + tap.y);
}

fn element_at(row: Row, column: Column) -> Element {
    let tap = tap_at(row.window, column.reach);
    let index = row.index + column.index{{ " + tap.pixel * p.channels" if transposed }};
    return Element(index, tap.is_inside);
}
