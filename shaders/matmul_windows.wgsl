// The left operand of a convolution, read in place. The second batch axis is the group.

#include "window.wgsl"
#do parameters(group_channels="u32")

struct Row {
    window: Window,
    first_channel: u32,
}

struct Column {
    reach: vec2i,
    channel: u32,
}

fn row_of(batch: vec2u, row: u32) -> Row {
    return Row(window_of(row), batch.y * p.group_channels);
}

fn column_of(k: u32) -> Column {
    let tap = k / p.group_channels;
    return Column(reach_of(tap), k - tap * p.group_channels);
}

fn element_at(row: Row, column: Column) -> Element {
    let tap = tap_at(row.window, column.reach);
    return Element(tap.pixel * p.channels + row.first_channel + column.channel, tap.is_inside);
}
