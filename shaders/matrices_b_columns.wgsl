// B for matmul_matrices.wgsl, held as a line for each column, as packed weights suggest.

#set count = tile.columns // 4 * tile.chunks
#set fetches = range(ceil_div(count, invocations))
#set has_fetch = "true" if count % invocations == 0 else "local < %du" % count

var<private> strips: array<Strip, {{ fetches | length }}>;
var<private> next_b: array<Weights, {{ fetches | length }}>;

// The chunk and the quad of columns. More chunks side by side would suit the banks of workgroup
// memory, and more quads the lines of the cache: two chunks are the best of both.
fn b_place(local: u32, fetch: u32) -> vec2u {
    let index = local + fetch * INVOCATIONS;
    return vec2u(index % 2u + index / (COLUMNS / 2u) * 2u, index / 2u % (COLUMNS / 4u));
}

fn start_b(local: u32, batch: vec2u, first_column: u32) {
#for i in fetches
    strips[{{ i }}] = strip_of(batch, first_column + 4u * b_place(local, {{ i }}u).y, p.columns);
#endfor
}

fn fetch_b(local: u32, first: u32, end: u32) {
#for i in fetches
    if {{ has_fetch }} {
        let k = first + b_place(local, {{ i }}u).x * CHUNK_TERMS;
        next_b[{{ i }}] = fetch_weights(strips[{{ i }}], k, end);
    }
#endfor
}

// Four rows of words, each with neighbours along the inner dimension.
fn b_words(weights: Weights, k: u32) -> array<vec4u, 4> {
#if coding or format.bits == 16
    return weights.words;
#else
    let rows = unscaled_rows(weights, k);
    let scales = scales_of(weights);
    return array(
#for row in range(0, 8, 2)
        paired_halves(rows[{{ row }}] * scales, rows[{{ row + 1 }}] * scales),
#endfor
    );
#endif
}

fn put_b(local: u32, first: u32) {
#for i in fetches
    if {{ has_fetch }} {
        let place = b_place(local, {{ i }}u);
        let words = b_words(next_b[{{ i }}], first + place.x * CHUNK_TERMS);
#for c in range(4)
        let column{{ c }} = vec4u({% for w in range(4) %}words[{{ w }}][{{ c }}], {% endfor %});
        put(B_START + (4u * place.y + {{ c }}u) * PITCH + place.x, column{{ c }});
#endfor
    }
#endfor
}

fn b_matrix(k: u32, column: u32) -> Right {
    let at = (B_START + column * PITCH) * PARTS + k * PARTS / CHUNK_TERMS;
    return subgroupMatrixLoad<Right, col_major>(&staged, at, PITCH * PARTS);
}
