// The left operand of a plain matrix product.

#do parameters(a_strides="vec4u")

alias Row = u32;
alias Column = u32;

fn row_of(batch: vec2u, row: u32) -> Row {
    return row_start(p.a_strides, batch, row);
}

fn column_of(k: u32) -> Column {
    return k * {{ "1u" if wide_a else "p.a_strides.w" }};
}

fn element_at(row: Row, column: Column) -> Element {
    return Element(row + column, true);
}
