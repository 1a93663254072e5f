// The arithmetic of an integer product. A word is four terms of the sum, which is taken over the
// codes as they are, and corrected for the zero points afterwards:
//
//     sum((x - x0) * (w - w0)) = sum(x * w) - x0 * sum(w) - w0 * sum(x - x0)

#include "quantization.wgsl"

// [groups, 3, columns]: each column's scale, sum(w) and w0.
{{ access.declare(6, "columns", "read", "vec4u") }}

const TERMS = 4u;
alias Word = u32;
alias Quad = vec4u;
alias Fetched = array<Four, 4>;

fn prepare() {
    read_quantization();
}

fn fetch_a(row: Row, k: u32, end: u32) -> Fetched {
#if reads_chunks
    var codes = vec4u(four_zeros());
    let element = element_at(row, column_of(k));
    if element.exists & (k < end) {
        codes = a[in_a(element.index) / 16u];
    }
    return Fetched(codes.x, codes.y, codes.z, codes.w);
#else
    return Fetched({% for i in range(4) %}four_of_a(row, k + {{ 4 * i }}u, end), {% endfor %});
#endif
}

fn words_of(fetched: Fetched) -> Quad {
    return Quad({% for i in range(4) %}codes_of(fetched[{{ i }}]), {% endfor %});
}

fn add_term(a_word: u32, b_word: u32, sum: u32) -> u32 {
    return sum + bitcast<u32>(dot4I8Packed(a_word, b_word));
}

fn of_columns(batch: vec2u, column: u32, which: u32) -> vec4u {
    let quads = (p.columns + 3u) / 4u;
    return columns[(3u * batch.y + which) * quads + min(column / 4u, quads - 1u)];
}

// sum(x - x0)
fn centred_sum(a_words: Quad) -> u32 {
    let sums = multiply_add(0x01010101u, a_words, Quad());
    return sums.x + sums.y + sums.z + sums.w - bitcast<u32>(16 * i32(input_zero));
}

fn less_zero_points(batch: vec2u, column: u32, sum: Quad, row_sum: u32) -> Quad {
    return sum - of_columns(batch, column, 2u) * row_sum;
}

fn product_of(batch: vec2u, column: u32, sum: Quad) -> vec4f {
    let exact = bitcast<vec4i>(sum - bitcast<u32>(i32(input_zero)) * of_columns(batch, column, 1u));
    let rounded = vec4f({% for lane in "xyzw" %}int32_to_float32(exact.{{ lane }}), {% endfor %});
    let scales = opaque_quad(input_scale * bitcast<vec4f>(of_columns(batch, column, 0u)));
    return opaque_quad(rounded * scales);
}
