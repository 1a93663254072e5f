// The operands and the arithmetic of a matrix product or a convolution. The kernel sets `run`.

#include "epilogue.wgsl"
#if copies_b is not defined or not copies_b
#include "weights.wgsl"
#endif
#do parameters(inner="u32")

#set reads_codes = coding and coding.is_stored
#set rounds_to_half = rounds_to_half is defined and rounds_to_half
// Whether 16 bytes of A are one load.
#set reads_chunks = a_in_chunks is defined and a_in_chunks and ("a" in halves or reads_codes)
#do may_be_half("a") if wide_a and not coding
#if reads_chunks or "a" in halves
{{ access.declare(4, "a", "read", "vec4u" if reads_chunks else "vec2u") }}
#else
{{ access.declare(4, "a", "read", "u32" if reads_codes else "vec4f" if wide_a else "f32") }}
#endif

struct Element {
    index: u32,
    exists: bool,
}

// Both give `element_at(row_of(batch, row), column_of(k))`, the place of an element of A.
#include "matmul_windows.wgsl" if convolves else "matmul_strides.wgsl"
#include "matmul_%s.wgsl" % ("integers" if coding else "halves" if rounds_to_half else "floats")

fn multiply_add(a_word: Word, b_words: Quad, sum: Quad) -> Quad {
    return Quad({% for c in "xyzw" %}add_term(a_word, b_words.{{ c }}, sum.{{ c }}), {% endfor %});
}

// Elements from `end` on are zeros.
fn four_of_a(row: Row, k: u32, end: u32) -> Four {
    var four = four_zeros();
#for lane in range(1 if wide_a else 4)
    {
        let element = element_at(row, column_of(k + {{ lane }}u));
        let at = in_a(element.index);
        if element.exists & (k + {{ lane }}u < end) {
#if "a" in halves and not rounds_to_half
            four = unpacked_quad(a[at / 4u]);
#elif wide_a
            four = a[at / 4u];
#elif reads_codes
            four = insertBits(four, a[at / 4u] >> (at % 4u * 8u), {{ 8 * lane }}u, 8u);
#else
            four[{{ lane }}] = a[at];
#endif
        }
    }
#endfor
    return four;
}
