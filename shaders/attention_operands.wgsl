// The operands of softmax(Q K^T * scale + mask) V, which is found without storing the scores.

#include "softmax_sums.wgsl"
#do parameters(batches="u32", heads="u32", heads_per_key="u32", query_count="u32", key_count="u32")
#do parameters(scale="f32", has_mask="u32", is_causal="u32")
// Of the batches, the heads and the rows.
#do parameters(output_strides="vec4u", query_strides="vec4u", mask_strides="vec4u")
#do parameters(key_strides="vec4u", value_strides="vec4u")

#for name, columns in [("queries", width), ("keys", width), ("values", value_width)]
{{ access.quad_input(loop.index + 1, name, wide) }}

// Four elements of the row at `start`, with zeros past its end.
fn {{ name }}_at(start: u32, column: u32) -> vec4f {
    let count = {{ "4u" if wide else "%du - column" % columns }};
    return first_of(quad_{{ name }}(start + column, 1u, count), count);
}
#endfor

{{ access.quad_input(5, "mask", wide_mask) }}

// How many keys a query sees.
fn visible_to(query: u32) -> u32 {
    return select(p.key_count, query + 1u + p.key_count - p.query_count, p.is_causal == 1u);
}

fn dot_onto(sum: f32, a: vec4f, b: vec4f) -> f32 {
    return fma(a.w, b.w, fma(a.z, b.z, fma(a.y, b.y, fma(a.x, b.x, sum))));
}

fn score_of(product: f32, addend: f32, is_visible: bool) -> f32 {
    let is_hidden = bitcast<u32>(addend) - bitcast<u32>(-LARGEST) <= 1u;  // or -inf
    let score = select(fma(product, p.scale, addend), addend, is_hidden);
    return select(float_from_bits(SIGN | INFINITY), score, is_visible);
}

fn addends_at(mask_row: u32, key: u32) -> vec4f {
    if (p.has_mask == 1u) & (key < p.key_count) {
        return quad_mask(mask_row + key, 1u, p.key_count - key);
    }
    return vec4f();
}

fn scores_of(products: vec4f, addends: vec4f, key: u32, visible: u32) -> vec4f {
    return vec4f(
#for lane in range(4)
        score_of(products[{{ lane }}], addends[{{ lane }}], key + {{ lane }}u < visible),
#endfor
    );
}
