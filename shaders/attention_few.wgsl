// Attention for a few queries, as in decoding, for which the time goes in reading keys and values.
//
// A workgroup takes one query and one split of the keys, a block at a time. To score a block, four
// invocations share each key. To add up the values, one takes a quad of them for a slice of the
// keys. With several splits, attention_merge.wgsl finishes the work.

#include "attention_operands.wgsl"
#include "division.wgsl"
#do parameters(splits="u32", keys_per_split="u32")

{{ access.quad_output(wide or is_split) }}

#set key_quads = ceil_div(width, 4)
#set value_quads = ceil_div(value_width, 4)
#set slices = [invocations // value_quads, 16] | min
const INVOCATIONS = {{ invocations }}u;
const VALUE_QUADS = {{ value_quads }}u;
const SLICES = {{ slices }}u;

var<workgroup> highest: atomic<u32>;
var<workgroup> furthest: atomic<u32>;
var<workgroup> shared_end: u32;
var<workgroup> products: array<f32, 4u * INVOCATIONS>;
var<workgroup> scores: array<f32, INVOCATIONS>;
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

// Over every fourth quad, from that one on.
fn part_of_product(query_start: u32, key_start: u32, first_quad: u32) -> f32 {
    var sum = 0.0f;
#for q in range(0, key_quads, 4)
    if {{ "true" if q + 4 <= key_quads else "first_quad < %du" % (key_quads - q) }} {
        let column = 4u * (first_quad + {{ q }}u);
        sum = dot_onto(sum, queries_at(query_start, column), keys_at(key_start, column));
    }
#endfor
    return sum;
}

// A padded cache ends in keys that the mask puts at -inf, and they need not be read.
fn end_of_seen(mask_row: u32, start: u32, end: u32, local: u32) -> u32 {
    if p.has_mask == 0u {
        return end;
    }
    var own_end = start;
    for (var key = start + local; key < end; key += 2u * INVOCATIONS) {
        let pair = min(vec2u(key, key + INVOCATIONS), vec2u(end - 1u));
        let addends = vec2f(addend_of(mask_row, pair.x), addend_of(mask_row, pair.y));
        let seen = select(pair + 1u, vec2u(), bitcast<vec2u>(addends) == vec2u(SIGN | INFINITY));
        own_end = max(own_end, max(seen.x, seen.y));
    }
    atomicMax(&furthest, own_end);
    workgroupBarrier();
    if local == 0u {
        shared_end = atomicLoad(&furthest);
    }
    return workgroupUniformLoad(&shared_end);
}

fn addend_of(mask_row: u32, key: u32) -> f32 {
    if p.has_mask == 1u {
        return quad_mask(mask_row + key, 1u, 1u).x;
    }
    return 0.0f;
}

// A quad of the values of every SLICES-th key. Those from `end` on repeat the last.
fn eight_values(key_head: vec2u, first: u32, end: u32, column: u32) -> array<vec4f, 8> {
    var eight: array<vec4f, 8>;
#for i in range(8)
    let key{{ i }} = min(first + {{ i }}u * SLICES, end - 1u);
    eight[{{ i }}] = values_at(row_start(p.value_strides, key_head, key{{ i }}), column);
#endfor
    return eight;
}

fn run(group: u32, local: u32) {
    // Neighbouring workgroups read the same keys.
    let by_query = divide(group, p.query_count);
    let by_head = divide(by_query.x, p.heads);
    let by_split = divide(by_head.x, p.splits);
    let row = by_query.y;
    let head = vec2u(by_split.x, by_head.y);
    let split = by_split.y;
    if head.x >= p.batches {
        return;
    }
    let key_head = vec2u(head.x, divide(head.y, p.heads_per_key).x);
    let query_start = row_start(p.query_strides, head, row);
    let mask_row = row_start(p.mask_strides, head, row);
    let slice = local / VALUE_QUADS;
    let column = local % VALUE_QUADS * 4u;

    if local == 0u {
        atomicStore(&highest, 0u);
        atomicStore(&furthest, 0u);
    }
    workgroupBarrier();
    let begin = split * p.keys_per_split;
    let end = end_of_seen(mask_row, begin, min(begin + p.keys_per_split, visible_to(row)), local);
    var sum = vec4f();
    var total = 0.0f;
    var peak = LOWEST_PEAK;
    for (var block = begin; block < end; block += INVOCATIONS) {
        // These loads are in flight while the keys are scored.
        var eight = eight_values(key_head, block + slice, end, column);
        let addend = addend_of(mask_row, min(block + local, end - 1u));
#for i in range(4)
        let key{{ i }} = min(block + (local + {{ i }}u * INVOCATIONS) / 4u, end - 1u);
        let key_start{{ i }} = row_start(p.key_strides, key_head, key{{ i }});
        let part{{ i }} = part_of_product(query_start, key_start{{ i }}, local % 4u);
#endfor
#for i in range(4)
        products[local + {{ i }}u * INVOCATIONS] = part{{ i }};
#endfor
        workgroupBarrier();

        let at = 4u * local;
        let product = products[at] + products[at + 1u] + products[at + 2u] + products[at + 3u];
        let score = score_of(product, addend, block + local < end);
        scores[local] = score;
        atomicMax(&highest, rank_of(score));
        workgroupBarrier();

        let new_peak = score_at(atomicLoad(&highest));
        let fade = fade_to(new_peak, peak);
        peak = new_peak;
        sum *= fade;
        total *= fade;
        let keys_left = select(0u, min(end - block, INVOCATIONS), slice < SLICES);
        for (var first = slice; first < keys_left; first += 8u * SLICES) {
            if first != slice {
                eight = eight_values(key_head, block + first, end, column);
            }
            // With a branch for each key, the compiler would put off each load until its turn.
#for i in range(8)
            let at{{ i }} = first + {{ i }}u * SLICES;
            let weight{{ i }} = weight_of(scores[min(at{{ i }}, keys_left - 1u)], peak);
            total += select(0.0, weight{{ i }}, at{{ i }} < keys_left);
            sum = select(sum, sum + for_sums(weight{{ i }}) * eight[{{ i }}], at{{ i }} < keys_left);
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
