// For kernels in which a team makes several passes over one row, four columns at a time.

#do parameters(size="u32")

{{ access.quad_output(wide) }}
{{ access.quad_input(2, "input", wide) }}

// Past the end of the row, the last column repeats.
fn row_quad(member: Member, column: u32) -> vec4f {
    return quad_input(member.task * p.size + column, 1u, p.size - column);
}

fn store_row_quad(member: Member, column: u32, values: vec4f) {
    if member.is_needed {
        store_quad(member.task * p.size + column, p.size - column, values);
    }
}

// Of the columns that are within the row.
fn quad_sum(column: u32, values: vec4f) -> f32 {
    let kept = first_of(values, p.size - column);
    return (kept.x + kept.y) + (kept.z + kept.w);
}
