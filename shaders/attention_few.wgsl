// Attention for a few queries, as in decoding, for which the time goes in reading keys and values.
//
// A workgroup takes one query and one split of the keys, a block at a time. To score a block, an
// invocation takes one key. To add up the values, it takes one quad of them for a slice of the
// keys. With several splits, attention_merge.wgsl finishes the work.

#include "attention_operands.wgsl"
#do parameters(splits="u32", keys_per_split="u32")

{{ access.quad_output(wide or is_split) }}

#set key_quads = range(ceil_div(width, 4))
#set value_quads = ceil_div(value_width, 4)
#set slices = [WORKGROUP_SIZE // value_quads, 16] | min
const VALUE_QUADS = {{ value_quads }}u;
const SLICES = {{ slices }}u;

var<workgroup> highest: atomic<u32>;
var<workgroup> weights: array<f32, INVOCATIONS>;
var<workgroup> sums: array<vec4f, INVOCATIONS>;
var<workgroup> totals: array<f32, SLICES>;

// Words that are ordered as the floats are, with the lowest peak as 0. NaN counts as that too.
fn rank_of(score: f32) -> u32 {
    let bits = bitcast<u32>(select(max(score, LOWEST_PEAK), LOWEST_PEAK, is_nan(score)));
    return select(bits | SIGN, ~bits, bits >= SIGN) - 0x800000u;
}

fn score_at(rank: u32) -> f32 {
    let bits = rank + 0x800000u;
    return bitcast<f32>(select(~bits, bits & ~SIGN, bits >= SIGN));
}

fn product_of(query_start: u32, key_start: u32) -> f32 {
    var products = vec4f();
#for q in key_quads
    products += queries_at(query_start, {{ 4 * q }}u) * keys_at(key_start, {{ 4 * q }}u);
#endfor
    return (products.x + products.y) + (products.z + products.w);
}

fn run(group: u32, local: u32) {
    // Neighbouring workgroups read the same keys.
    let row = group % p.query_count;
    let line = group / p.query_count;
    let head = vec2u(line / p.heads / p.splits, line % p.heads);
    let split = line / p.heads % p.splits;
    if head.x >= p.batches {
        return;
    }
    let key_head = vec2u(head.x, head.y / p.heads_per_key);
    let end = min((split + 1u) * p.keys_per_split, visible_to(row));
    let slice = local / VALUE_QUADS;
    let column = local % VALUE_QUADS * 4u;

    atomicStore(&highest, 0u);
    workgroupBarrier();
    var sum = vec4f();
    var total = 0.0f;
    var peak = LOWEST_PEAK;
    for (var block = split * p.keys_per_split; block < end; block += INVOCATIONS) {
        let key = min(block + local, end - 1u);
        var addend = 0.0f;
        if p.has_mask == 1u {
            addend = quad_mask(row_start(p.mask_strides, head, row) + key, 1u, 1u).x;
        }
        let query_start = row_start(p.query_strides, head, row);
        let product = product_of(query_start, row_start(p.key_strides, key_head, key));
        let score = score_of(product, addend, block + local < end);
        atomicMax(&highest, rank_of(score));
        workgroupBarrier();

        let new_peak = score_at(atomicLoad(&highest));
        let fade = fade_to(new_peak, peak);
        peak = new_peak;
        weights[local] = weight_of(score, peak);
        workgroupBarrier();

        sum *= fade;
        total *= fade;
        let keys_left = select(0u, min(end - block, INVOCATIONS), slice < SLICES);
        for (var first = slice; first < keys_left; first += 8u * SLICES) {
#for i in range(8)
            let at{{ i }} = min(first + {{ i }}u * SLICES, keys_left - 1u);
            let start{{ i }} = row_start(p.value_strides, key_head, block + at{{ i }});
            let value{{ i }} = values_at(start{{ i }}, column);
#endfor
#for i in range(8)
            if first + {{ i }}u * SLICES < keys_left {
                total += weights[at{{ i }}];
                sum += for_sums(weights[at{{ i }}]) * value{{ i }};
            }
#endfor
        }
    }

    sums[local] = sum;
    if column == 0u && slice < SLICES {
        totals[slice] = total;
    }
    workgroupBarrier();
    if slice == 0u {
#for other in range(1, slices)
        sum += sums[local + {{ other }}u * VALUE_QUADS];
        total += totals[{{ other }}];
#endfor
        let start = row_start(p.output_strides, head, row);
#if is_split
        let own = start + split * 4u * (VALUE_QUADS + 1u);
        store_quad(own + column, 4u, sum);
        if local == 0u {
            store_quad(own + 4u * VALUE_QUADS, 4u, vec4f(peak, total, 0.0, 0.0));
        }
#else
        store_quad(start + column, {{ value_width }}u - column, sum * factor_for(total));
#endif
    }
}
