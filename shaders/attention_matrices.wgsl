// Float16 attention on subgroup matrices, with an online softmax as in attention.wgsl.
//
// A workgroup walks the keys and values of one head a block at a time, and each of its subgroups
// has one matrix's height of queries. WGSL cannot reach the elements of a matrix, so both products
// come back through workgroup memory. There SHARERS lanes take each query, in alternate chunks of
// eight columns, and hold its peak, its total and its sum of values in float32.

#include "attention_operands.wgsl"
#set subgroups = block.subgroups
#include "matrices.wgsl"

{{ access.quad_output(wide) }}

#set sharers = shape.subgroup_size // shape.m
#set depth, breadth = block.padded_widths(shape, width, value_width)
#set own_keys = range(block.keys // 8 // sharers)
#set own_columns = range(breadth // 8 // sharers)

const HEIGHT = {{ shape.m }}u;
const QUERIES = {{ subgroups }}u * HEIGHT;
const KEYS = {{ block.keys }}u;
const SHARERS = {{ sharers }}u;
// From one row to the next, in 16 bytes. One is spare, to put neighbours in different banks.
const KEY_PITCH = {{ depth // 8 + 1 }}u;
const VALUE_PITCH = {{ breadth // 8 + 1 }}u;
const WEIGHT_PITCH = KEYS / 8u + 1u;
const SUM_PITCH = {{ [block.keys, breadth] | max // 4 + 1 }}u;
// The queries pass through the start, before the first block.
const VALUES_START = KEYS * KEY_PITCH;
const WEIGHTS_START = VALUES_START + KEYS * VALUE_PITCH;
const SUMS_START = WEIGHTS_START + QUERIES * WEIGHT_PITCH;

var<workgroup> staged: array<vec4u, {{ block.workgroup_bytes(shape, width, value_width) // 16 }}>;

// Rows wait in registers, as chunks of eight float16, while the block before them is used.
#for name, strides, rows, columns, chunks, start in [
    ("queries", "p.query_strides", subgroups * shape.m, width, depth // 8, "0u"),
    ("keys", "p.key_strides", block.keys, width, depth // 8, "0u"),
    ("values", "p.value_strides", block.keys, value_width, breadth // 8, "VALUES_START"),
]
#set fetches = range(ceil_div(rows * chunks, subgroups * shape.subgroup_size))
var<private> next_{{ name }}: array<vec4u, {{ fetches | length }}>;

fn four_{{ name }}(start: u32, column: u32, exists: bool) -> vec2u {
    if exists & (column < {{ columns }}u) {
#if name in halves
        return {{ name }}[in_{{ name }}(start + column) / 4u];
#else
        return packed_quad({{ name }}_at(start, column));
#endif
    }
    return vec2u();
}

// Rows from `end` on, and columns past the width, are zeros.
fn fetch_{{ name }}(local: u32, head: vec2u, first: u32, end: u32) {
#for i in fetches
    {
        let row = first + (local + {{ i }}u * INVOCATIONS) / {{ chunks }}u;
        let column = (local + {{ i }}u * INVOCATIONS) % {{ chunks }}u * 8u;
        let start = row_start({{ strides }}, head, row);
        let low = four_{{ name }}(start, column, row < end);
        next_{{ name }}[{{ i }}] = vec4u(low, four_{{ name }}(start, column + 4u, row < end));
    }
#endfor
}

fn stage_{{ name }}(local: u32) {
#for i in fetches
    if local + {{ i }}u * INVOCATIONS < {{ rows * chunks }}u {
        let chunk = local + {{ i }}u * INVOCATIONS;
        staged[{{ start }} + chunk + chunk / {{ chunks }}u] = next_{{ name }}[{{ i }}];
    }
#endfor
}
#endfor

// The first of four neighbouring columns, counted through those of one lane.
fn column_of(sharer: u32, quad: u32) -> u32 {
    return (quad / 2u * SHARERS + sharer) * 8u + quad % 2u * 4u;
}

fn sums_at(slot: u32, column: u32) -> vec4f {
    return bitcast<vec4f>(staged[SUMS_START + slot * SUM_PITCH + column / 4u]);
}

fn weights_of(scores: vec4f, peak: f32) -> vec4f {
    return vec4f({% for lane in "xyzw" %}weight_of(scores.{{ lane }}, peak), {% endfor %});
}

fn halves_for_sums(weights: vec4f) -> vec2u {
    return packed_quad(vec4f({% for lane in "xyzw" %}for_sums(weights.{{ lane }}), {% endfor %}));
}

// Multiplies the matrices named `left` by those that `right` loads, and stores the subgroup's sums.
#macro product(left, inner, columns, right)
#for column in range(0, columns, shape.n)
        {
            var sums = Sums();
#for k in range(0, inner, shape.k)
            sums = subgroupMatrixMultiplyAccumulate(
                {{ left }}{{ k }}, {{ right }}({{ k }}u, {{ column }}u), sums);
#endfor
            let at = SUMS_START + own_row * SUM_PITCH + {{ column // 4 }}u;
            subgroupMatrixStore<row_major>(&staged, at, sums, SUM_PITCH);
        }
#endfor
#endmacro

fn key_matrix(k: u32, key: u32) -> Right {
    return subgroupMatrixLoad<Right, col_major>(&staged, key * KEY_PITCH + k / 8u, KEY_PITCH);
}

fn value_matrix(key: u32, column: u32) -> Right {
    let at = VALUES_START + key * VALUE_PITCH + column / 8u;
    return subgroupMatrixLoad<Right, row_major>(&staged, at, VALUE_PITCH);
}

fn run(group: u32, subgroup: u32, lane: u32) {
    let groups_per_head = (p.query_count + QUERIES - 1u) / QUERIES;
    let head = vec2u(group / groups_per_head / p.heads, group / groups_per_head % p.heads);
    if head.x >= p.batches {
        return;
    }
    let local = subgroup * SUBGROUP_SIZE + lane;
    let own_row = subgroup % {{ subgroups }}u * HEIGHT;
    let slot = own_row + lane % HEIGHT;
    let sharer = lane / HEIGHT;
    // The last queries go first, since a causal mask leaves them the most work.
    let first_row = (groups_per_head - 1u - group % groups_per_head) * QUERIES;
    let row = min(first_row + slot, p.query_count - 1u);
    let mask_row = row_start(p.mask_strides, head, row);
    let end = visible_to(min(first_row + QUERIES, p.query_count) - 1u);
    let key_head = vec2u(head.x, head.y / p.heads_per_key);

    fetch_queries(local, head, first_row, p.query_count);
    fetch_keys(local, key_head, 0u, end);
    fetch_values(local, key_head, 0u, end);
    stage_queries(local);
    workgroupBarrier();
#for k in range(0, depth, shape.k)
    let query{{ k }} = subgroupMatrixLoad<Left, row_major>(
        &staged, own_row * KEY_PITCH + {{ k // 8 }}u, KEY_PITCH);
#endfor
    workgroupBarrier();

#set score_quads = range(2 * own_keys | length)
#set value_quads = range(2 * own_columns | length)
#for q in value_quads
    var sum{{ q }} = vec4f();
#endfor
    var peak = LOWEST_PEAK;
    var total = 0.0f;
    for (var block = 0u; block < end; block += KEYS) {
        stage_keys(local);
        stage_values(local);
        workgroupBarrier();
        fetch_keys(local, key_head, block + KEYS, end);
        fetch_values(local, key_head, block + KEYS, end);
#for s in score_quads
        let key{{ s }} = column_of(sharer, {{ s }}u);
        let addends{{ s }} = addends_at(mask_row, block + key{{ s }});
#endfor
{{ product("query", depth, block.keys, "key_matrix") }}
        workgroupBarrier();

        var new_peak = peak;
#for s in score_quads
        let scores{{ s }} = scores_of(
            sums_at(slot, key{{ s }}), addends{{ s }}, block + key{{ s }}, visible_to(row));
        new_peak = max(new_peak, largest_of(scores{{ s }}));
#endfor
        for (var other = HEIGHT; other < SUBGROUP_SIZE; other *= 2u) {
            new_peak = max(new_peak, subgroupShuffleXor(new_peak, other));
        }
        let fade = fade_to(new_peak, peak);
        peak = new_peak;
        total *= fade;
#for s in score_quads[::2]
        {
            let low = weights_of(scores{{ s }}, peak);
            let high = weights_of(scores{{ s + 1 }}, peak);
            total += dot(low + high, vec4f(1.0));
            staged[WEIGHTS_START + slot * WEIGHT_PITCH + key{{ s }} / 8u] =
                vec4u(halves_for_sums(low), halves_for_sums(high));
        }
#endfor
        workgroupBarrier();

#for k in range(0, block.keys, shape.k)
        let weights{{ k }} = subgroupMatrixLoad<Left, row_major>(
            &staged, WEIGHTS_START + own_row * WEIGHT_PITCH + {{ k // 8 }}u, WEIGHT_PITCH);
#endfor
{{ product("weights", block.keys, breadth, "value_matrix") }}
        workgroupBarrier();
#for q in value_quads
        sum{{ q }} = sum{{ q }} * fade + sums_at(slot, column_of(sharer, {{ q }}u));
#endfor
    }

    for (var other = HEIGHT; other < SUBGROUP_SIZE; other *= 2u) {
        total += subgroupShuffleXor(total, other);
    }
    if first_row + slot == row {
        let factor = factor_for(total);
        let start = row_start(p.output_strides, head, row);
#for q in value_quads
        let column{{ q }} = column_of(sharer, {{ q }}u);
        if column{{ q }} < {{ value_width }}u {
            let count = {{ value_width }}u - column{{ q }};
            store_quad(start + column{{ q }}, count, sum{{ q }} * factor);
        }
#endfor
    }
}
