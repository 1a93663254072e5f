// The arithmetic of a float product. A word is one term of the sum.

const TERMS = 1u;
alias Word = f32;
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

fn add_term(a_word: f32, b_word: f32, sum: f32) -> f32 {
    return fma(a_word, b_word, sum);
}

fn product_of(batch: vec2u, column: u32, sum: Quad) -> vec4f {
    return sum;
}
