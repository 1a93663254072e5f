// The arithmetic of a float product. A word is one term of the sum.

const TERMS = 1u;
alias Quad = vec4f;
alias Four = vec4f;  // neighbouring elements of A, as they are in its buffer
alias Fetched = Four;  // what becomes a quad of words of A

fn prepare() {}

fn four_zeros() -> Four {
    return Four();
}

fn fetch_a(row: Row, k: u32, end: u32) -> Fetched {
    return four_of_a(row, k, end);
}

fn words_of(fetched: Fetched) -> Quad {
    return fetched;
}

fn multiply_add(a_word: f32, b_words: Quad, sum: Quad) -> Quad {
    return fma(vec4f(a_word), b_words, sum);
}

fn product_of(batch: vec2u, column: u32, sum: Quad) -> vec4f {
    return sum;
}
