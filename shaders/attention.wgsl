// softmax(Q K^T * scale + mask) V, without storing the scores.
//
// A workgroup takes QUERIES queries of one head, and walks the keys and values a block at a time.
// Each invocation has one query and a slice of every block. It keeps a weighted sum of values
// that is relative to the highest score so far; the slices are merged at the end.

#do parameters(batches="vec2u", query_count="u32", key_count="u32")
// Of the two batch axes, then of the rows.
#do parameters(
    output_strides="vec4u", query_strides="vec4u", key_strides="vec4u", value_strides="vec4u",
    mask_strides="vec4u", scale="f32", has_mask="u32",
)

{{ access.quad_output(true) }}
{{ access.quad_input(2, "queries", true) }}
{{ access.quad_input(3, "keys", true) }}
{{ access.quad_input(4, "values", true) }}
{{ access.quad_input(5, "mask", wide_mask) }}

const QUERIES = {{ queries }}u;
const SLICES = INVOCATIONS / QUERIES;
const BLOCK = 8u * SLICES;
const QUADS = {{ quads }}u;  // in a query, a key or a value

var<workgroup> staged: array<vec4f, 2u * BLOCK * QUADS>;

fn dot_onto(sum: f32, a: vec4f, b: vec4f) -> f32 {
    return fma(a.w, b.w, fma(a.z, b.z, fma(a.y, b.y, fma(a.x, b.x, sum))));
}

fn masked(scores: vec4f, mask_row: u32, key: u32) -> vec4f {
    var result = scores * p.scale;
    if (p.has_mask == 1u) & (key < p.key_count) {
        result += quad_mask(mask_row + key, 1u, p.key_count - key);
    }
    let exists = key + vec4u(0u, 1u, 2u, 3u) < vec4u(p.key_count);
    return select(vec4f(float_from_bits(SIGN | INFINITY)), result, exists);
}

// A NaN weight reaches the total, and so marks its row. To give such a row zero weights, it is
// kept out of the sums, which are then multiplied by zero: a value that is not finite still shows.
fn for_sums(weights: vec4f) -> vec4f {
#if zeroes_nan
    let magnitudes = bitcast<vec4u>(weights) & vec4u(~SIGN);
    return select(weights, vec4f(), magnitudes > vec4u(INFINITY));
#else
    return weights;
#endif
}

fn fade_to(new_peak: f32, peak: f32) -> f32 {
    return for_sums(vec4f(exp_float32(peak - new_peak))).x;
}

fn run(group: u32, local: u32) {
    let groups_per_head = (p.query_count + QUERIES - 1u) / QUERIES;
    let head = group / groups_per_head;
    let batch = vec2u(head / p.batches.y, head % p.batches.y);
    if batch.x >= p.batches.x {
        return;
    }
    let slice = local / QUERIES;
    let own_row = group % groups_per_head * QUERIES + local % QUERIES;
    let row = min(own_row, p.query_count - 1u);
    let mask_row = row_start(p.mask_strides, batch, row);

#for q in range(quads)
    let query{{ q }} = quad_queries(row_start(p.query_strides, batch, row) + {{ 4 * q }}u, 1u, 4u);
    var sum{{ q }} = vec4f();
#endfor
    var peak = -LARGEST;  // finite, so that a block of masked scores gives zeros
    var total = 0.0f;

    for (var block = 0u; block < p.key_count; block += BLOCK) {
        for (var quad = local; quad < BLOCK * QUADS; quad += INVOCATIONS) {
            let key = min(block + quad / QUADS, p.key_count - 1u);
            let column = quad % QUADS * 4u;
            let value = quad_values(row_start(p.value_strides, batch, key) + column, 1u, 4u);
            staged[quad] = quad_keys(row_start(p.key_strides, batch, key) + column, 1u, 4u);
            staged[BLOCK * QUADS + quad] = select(vec4f(), value, key == block + quad / QUADS);
        }
        workgroupBarrier();

        let first = slice * 8u * QUADS;
        var scores = array<vec4f, 2>();
#for key in range(8)
        {
            var score = 0.0f;
#for q in range(quads)
            score = dot_onto(score, query{{ q }}, staged[first + {{ key * quads + q }}u]);
#endfor
            scores[{{ key // 4 }}][{{ key % 4 }}] = score;
        }
#endfor
        let low = masked(scores[0], mask_row, block + slice * 8u);
        let high = masked(scores[1], mask_row, block + slice * 8u + 4u);
        let new_peak = max(peak, largest_of(max(low, high)));
        let powers = array(exp_quad(low - new_peak), exp_quad(high - new_peak));
        let weights = array(for_sums(powers[0]), for_sums(powers[1]));
        let fade = fade_to(new_peak, peak);
        peak = new_peak;
        total = total * fade + dot(powers[0] + powers[1], vec4f(1.0));
#for q in range(quads)
        sum{{ q }} *= fade;
#for key in range(8)
        sum{{ q }} += weights[{{ key // 4 }}][{{ key % 4 }}]
            * staged[BLOCK * QUADS + first + {{ key * quads + q }}u];
#endfor
#endfor
        workgroupBarrier();
    }

    let slot = local % QUERIES;
    for (var giver = 1u; giver < SLICES; giver++) {
        if slice == giver {
#for q in range(quads)
            staged[{{ q }}u * QUERIES + slot] = sum{{ q }};
#endfor
            staged[QUADS * QUERIES + slot] = vec4f(peak, total, 0.0, 0.0);
        }
        workgroupBarrier();
        if slice == 0u {
            let given = staged[QUADS * QUERIES + slot];
            let new_peak = max(peak, given.x);
            let fades = vec2f(fade_to(new_peak, peak), fade_to(new_peak, given.x));
            peak = new_peak;
            total = total * fades.x + given.y * fades.y;
#for q in range(quads)
            sum{{ q }} = sum{{ q }} * fades.x + staged[{{ q }}u * QUERIES + slot] * fades.y;
#endfor
        }
        workgroupBarrier();
    }

    if slice == 0u && own_row == row {
        var factor = div_float32(1.0, total);
#if zeroes_nan
        factor = opaque(select(0.0, factor, is_finite(factor)));
#endif
#for q in range(quads)
        store_quad(row_start(p.output_strides, batch, row) + {{ 4 * q }}u, 4u, sum{{ q }} * factor);
#endfor
    }
}
