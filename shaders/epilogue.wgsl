// Stores activation(product * scale + bias + residual) into [batch, batch, rows, columns].

#do parameters(batches="vec2u", rows="u32", columns="u32")
// Of the two batch axes, then of the rows.
#do parameters(output_strides="vec4u", bias_strides="vec4u", residual_strides="vec4u")
#do parameters(bounds="vec2f", scale="f32", has_bias="u32", has_residual="u32")

{{ access.quad_output(wide_output) }}
{{ access.quad_input(2, "bias", wide_output) }}
{{ access.quad_input(3, "residual", wide_output) }}

fn batch_of(index: u32) -> vec2u {
    return vec2u(index / p.batches.y, index % p.batches.y);
}

fn activate(x: f32) -> f32 {
#if gelu
    return gelu_float32(x);
#else
    return select(min(max(x, p.bounds.x), p.bounds.y), x, is_nan(x));
#endif
}

fn bias_at(batch: vec2u, column: u32) -> vec4f {
    if (p.has_bias == 1u) & (column < p.columns) {
        return quad_bias(row_start(p.bias_strides, batch, 0u) + column, 1u, p.columns - column);
    }
    return vec4f();
}

// Loading is apart from storing so that a kernel can have many loads in flight.
fn with_addends(batch: vec2u, row: u32, column: u32, product: vec4f, bias: vec4f) -> vec4f {
    var addend = vec4f();
    if (p.has_residual == 1u) & (row < p.rows) & (column < p.columns) {
        let index = row_start(p.residual_strides, batch, row) + column;
        addend = quad_residual(index, 1u, p.columns - column);
    }
    return product * p.scale + bias + addend;
}

// `shift` moves the whole output, to give each split of the inner dimension a place of its own.
fn store_result(batch: vec2u, row: u32, column: u32, shift: u32, x: vec4f) {
    if (row < p.rows) & (column < p.columns) {
        let values = vec4f(activate(x.x), activate(x.y), activate(x.z), activate(x.w));
        let index = shift + row_start(p.output_strides, batch, row) + column;
        store_quad(index, p.columns - column, values);
    }
}
