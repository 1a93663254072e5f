// The operands of a float16 product on subgroup matrices. A word is two terms of the sum.

alias Quad = vec4f;
alias Four = {{ "vec2u" if "a" in halves else "vec4f" }};  // as they are in A's buffer
alias Fetched = array<Four, 2>;

fn prepare() {}

fn four_zeros() -> Four {
    return Four();
}

fn fetch_a(row: Row, k: u32, end: u32) -> Fetched {
#if reads_chunks
    var eight = vec4u();
    let element = element_at(row, column_of(k));
    if element.exists & (k < end) {
        eight = a[in_a(element.index) / 8u];
    }
    return Fetched(eight.xy, eight.zw);
#else
    return Fetched(four_of_a(row, k, end), four_of_a(row, k + 4u, end));
#endif
}

fn words_of(fetched: Fetched) -> vec4u {
#if "a" in halves
    return vec4u(fetched[0], fetched[1]);
#else
    return vec4u(packed_quad(fetched[0]), packed_quad(fetched[1]));
#endif
}

fn paired_halves(low: vec4f, high: vec4f) -> vec4u {
    let first = packed_quad(vec4f(low.x, high.x, low.y, high.y));
    return vec4u(first, packed_quad(vec4f(low.z, high.z, low.w, high.w)));
}

fn product_of(batch: vec2u, column: u32, sum: Quad) -> vec4f {
    return sum;
}
