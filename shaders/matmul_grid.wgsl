// Which part of a tiled product a workgroup makes.

// Tiles across the columns, down the rows, and through the batches; then splits.
#do parameters(grid="vec4u", inner_per_split="u32", split_stride="u32")

struct Place {
    first_row: u32,
    first_column: u32,
    batch: vec2u,
    split: u32,
}

fn place_of(group: u32) -> Place {
    let across = divide(group, p.grid.x);
    let down = divide(across.x, p.grid.y);
    let through = divide(down.x, p.grid.z);
    let corner = vec2u(down.y, across.y) * vec2u({{ tile.rows }}u, {{ tile.columns }}u);
    return Place(corner.x, corner.y, batch_of(through.y), through.x);
}
