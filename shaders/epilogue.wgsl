// Stores activation(product * scale * factors + bias + residual) * gate into
// [batch, batch, rows, columns]. No step has both a residual and a gate, so either is the addend.
// Where `may_add` is false, the addend's code is left out.

#include "division.wgsl"
#set may_add = may_add | default(true)
#do parameters(batches="vec2u", rows="u32", columns="u32")
// Of the two batch axes, then of the rows.
#do parameters(output_strides="vec4u", bias_strides="vec4u", addend_strides="vec4u")
#do parameters(bounds="vec2f", scale="f32", has_bias="u32", has_addend="u32")

#if output_type == "float32"
{{ access.quad_output(wide_output) }}
#else
#do parameters(output_zero="f32")
{{ access.output(output_type, wide_output) }}

fn store_quad(index: u32, count: u32, values: vec4f) {
    let codes = array(
#for lane in "xyzw"
        saturate_{{ output_type }}(rounded_or_zero(values.{{ lane }}) + p.output_zero),
#endfor
    );
#if wide_output
    store4(index, codes);
#else
#for lane in range(4)
    if {{ lane }}u < count {
        store(index + {{ lane }}u, codes[{{ lane }}]);
    }
#endfor
#endif
}
#endif
#if is_pair is not defined
{{ access.quad_input(2, "bias", wide_output) }}
{{ access.quad_input(3, "addend", wide_output) }}
#endif
#if has_factors
// Laid out as the bias is. Only float16 weights have them, and those leave this binding free.
#do parameters(factor_strides="vec4u")
{{ access.quad_input(6, "factors", wide_output) }}
#endif

fn batch_of(index: u32) -> vec2u {
    return divide(index, p.batches.y);
}

fn activate(x: f32) -> f32 {
#if activation == "gelu" and "output" in halves
    return gelu_float16(x);
#elif activation == "gelu"
    return gelu_float32(x);
#elif activation == "none"
    return x;
#elif activation == "relu"
    // As signed integers, negative numbers are below NaN of either sign.
    return select(x, 0.0, bitcast<i32>(x) <= bitcast<i32>(SIGN | INFINITY));
#elif activation == "silu"
    return x * sigmoid_float32(x);
#elif activation == "hard_swish"
    return x * opaque(clamp(x + 3.0, 0.0, 6.0) * (1.0 / 6.0));
#else
    return select(min(max(x, p.bounds.x), p.bounds.y), x, is_nan(x));
#endif
}

// Loading is apart from storing so that a kernel can have many loads in flight.
fn bias_at(batch: vec2u, column: u32) -> vec4f {
    if (p.has_bias == 1u) & (column < p.columns) {
        return quad_bias(row_start(p.bias_strides, batch, 0u) + column, 1u, p.columns - column);
    }
    return vec4f();
}

// Still as it is in memory, since converting it would wait for the load.
alias Addend = {{ "vec2u" if "addend" in halves else "vec4f" }};

fn addend_at(batch: vec2u, row: u32, column: u32) -> Addend {
    if {{ may_add | lower }} & (p.has_addend == 1u) & (row < p.rows) & (column < p.columns) {
        let at = row_start(p.addend_strides, batch, row) + column;
#if "addend" in halves
        return addend[in_addend(at) / 4u];
#else
        return quad_addend(at, 1u, p.columns - column);
#endif
    }
    return Addend();
}

// `shift` moves the whole output, to give each split of the inner dimension a place of its own.
fn store_result(
    batch: vec2u, row: u32, column: u32, shift: u32, product: vec4f, bias: vec4f, loaded: Addend
) {
    if (row < p.rows) & (column < p.columns) {
        let addend = {{ "unpacked_quad(loaded)" if "addend" in halves else "loaded" }};
        var scales = vec4f(p.scale);
#if has_factors
        let at = row_start(p.factor_strides, batch, 0u) + column;
        scales *= quad_factors(at, 1u, p.columns - column);
#endif
        let x = product * scales + bias{{ " + addend" if may_add and not is_gated }};
        let values = vec4f(activate(x.x), activate(x.y), activate(x.z), activate(x.w));
        let index = shift + row_start(p.output_strides, batch, row) + column;
        store_quad(index, p.columns - column, values{{ " * addend" if is_gated }});
    }
}
