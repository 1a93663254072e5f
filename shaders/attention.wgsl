// Attention for many queries.
//
// A workgroup takes QUERIES queries of one head, and walks the keys and values a block at a time.
// An invocation holds one query and its sum in registers. Several may share a query: as slices,
// which each take some keys of every block and are merged at the end; or, if the head is wide, as
// parts, which each take some of the columns and add up their products.

#include "attention_operands.wgsl"

{{ access.quad_output(wide) }}

const SLICES = {{ shape.slices }}u;
const PARTS = {{ shape.parts }}u;
const QUERIES = INVOCATIONS / SLICES / PARTS;
const KEYS = {{ shape.keys }}u;  // of a block, for each slice
const BLOCK = KEYS * SLICES;
#set key_quads = range(ceil_div(width, 4 * shape.parts))
#set value_quads = range(ceil_div(value_width, 4 * shape.parts))
#set score_quads = range(shape.keys // 4)
// In a part.
const KEY_QUADS = {{ key_quads | length }}u;
const VALUE_QUADS = {{ value_quads | length }}u;
const VALUES_START = BLOCK * PARTS * KEY_QUADS;
const PRODUCTS_START = VALUES_START + BLOCK * PARTS * VALUE_QUADS;

#if shape.parts > 1
var<workgroup> staged: array<vec4f, PRODUCTS_START + INVOCATIONS * KEYS / 4u>;
#else
#set merging = (value_quads | length + 1) * WORKGROUP_SIZE // shape.slices * (shape.slices > 1)
#set operands = shape.keys * shape.slices * (key_quads | length + value_quads | length)
var<workgroup> staged: array<vec4f, {{ [operands, merging] | max }}>;
#endif

// The next block waits in registers while the one before it is used.
#set block_rows = shape.keys * shape.slices * shape.parts
#for name, strides, quads, columns, start in [
    ("keys", "p.key_strides", key_quads | length, width, "0u"),
    ("values", "p.value_strides", value_quads | length, value_width, "VALUES_START"),
]
#set fetches = range(ceil_div(block_rows * quads, WORKGROUP_SIZE))
var<private> next_{{ name }}: array<vec4f, {{ fetches | length }}>;

// Keys from `end` on, and columns past the width, are zeros.
fn fetch_{{ name }}(local: u32, key_head: vec2u, block: u32, end: u32) {
#for i in fetches
    next_{{ name }}[{{ i }}] = vec4f();
    {
        let key = block + (local + {{ i }}u * INVOCATIONS) / (PARTS * {{ quads }}u);
        let column = (local + {{ i }}u * INVOCATIONS) % (PARTS * {{ quads }}u) * 4u;
        if (key < min(end, block + BLOCK)) & (column < {{ columns }}u) {
            let start = row_start({{ strides }}, key_head, key);
            next_{{ name }}[{{ i }}] = {{ name }}_at(start, column);
        }
    }
#endfor
}

fn stage_{{ name }}(local: u32) {
#for i in fetches
    if local + {{ i }}u * INVOCATIONS < {{ block_rows * quads }}u {
        staged[{{ start }} + local + {{ i }}u * INVOCATIONS] = next_{{ name }}[{{ i }}];
    }
#endfor
}
#endfor

fn run(group: u32, local: u32) {
    let groups_per_head = (p.query_count + QUERIES - 1u) / QUERIES;
    let head = vec2u(group / groups_per_head / p.heads, group / groups_per_head % p.heads);
    if head.x >= p.batches {
        return;
    }
    let slot = local % QUERIES;
    let slice = local / QUERIES % SLICES;
    let part = local / QUERIES % PARTS;
    // The last queries go first, since a causal mask leaves them the most work.
    let first_row = (groups_per_head - 1u - group % groups_per_head) * QUERIES;
    let row = min(first_row + slot, p.query_count - 1u);
    let mask_row = row_start(p.mask_strides, head, row);
    let end = visible_to(min(first_row + QUERIES, p.query_count) - 1u);

#for q in key_quads
    var query{{ q }} = vec4f();
    let first{{ q }} = 4u * (part * KEY_QUADS + {{ q }}u);
    if first{{ q }} < {{ width }}u {
        query{{ q }} = queries_at(row_start(p.query_strides, head, row), first{{ q }});
    }
#endfor
#for q in value_quads
    var sum{{ q }} = vec4f();
#endfor
    var peak = LOWEST_PEAK;
    var total = 0.0f;

    let key_head = vec2u(head.x, head.y / p.heads_per_key);
    fetch_keys(local, key_head, 0u, end);
    fetch_values(local, key_head, 0u, end);
    for (var block = 0u; block < end; block += BLOCK) {
        stage_keys(local);
        stage_values(local);
        workgroupBarrier();
        fetch_keys(local, key_head, block + BLOCK, end);
        fetch_values(local, key_head, block + BLOCK, end);
#for s in score_quads
        let key{{ s }} = block + slice * KEYS + {{ 4 * s }}u;
        let addends{{ s }} = addends_at(mask_row, key{{ s }});
#endfor

        let own = slice * KEYS * PARTS + part;
#for s in score_quads
        var products{{ s }} = vec4f();
#for lane in range(4)
#for q in key_quads
        products{{ s }}[{{ lane }}] = dot_onto(
            products{{ s }}[{{ lane }}],
            query{{ q }},
            staged[(own + {{ 4 * s + lane }}u * PARTS) * KEY_QUADS + {{ q }}u],
        );
#endfor
#endfor
#endfor
#if shape.parts > 1
#for s in score_quads
        staged[PRODUCTS_START + {{ s }}u * INVOCATIONS + local] = products{{ s }};
#endfor
        workgroupBarrier();
#for s in score_quads
        products{{ s }} = vec4f();
#for other in range(shape.parts)
        products{{ s }} +=
            staged[PRODUCTS_START + {{ s }}u * INVOCATIONS + {{ other }}u * QUERIES + slot];
#endfor
#endfor
#endif

        var new_peak = peak;
#for s in score_quads
        let scores{{ s }} = scores_of(products{{ s }}, addends{{ s }}, key{{ s }}, visible_to(row));
        new_peak = max(new_peak, largest_of(scores{{ s }}));
#endfor
        let fade = fade_to(new_peak, peak);
        peak = new_peak;
        total *= fade;
#for q in value_quads
        sum{{ q }} *= fade;
#endfor
#for key in range(shape.keys)
        {
            let weight = weight_of(scores{{ key // 4 }}[{{ key % 4 }}], peak);
            let first = VALUES_START + (own + {{ key }}u * PARTS) * VALUE_QUADS;
            total += weight;
#for q in value_quads
            sum{{ q }} += for_sums(weight) * staged[first + {{ q }}u];
#endfor
        }
#endfor
        workgroupBarrier();
    }

#if shape.slices > 1
    for (var giver = 1u; giver < SLICES; giver++) {
        if slice == giver {
#for q in value_quads
            staged[{{ q }}u * QUERIES + slot] = sum{{ q }};
#endfor
            staged[VALUE_QUADS * QUERIES + slot] = vec4f(peak, total, 0.0, 0.0);
        }
        workgroupBarrier();
        if slice == 0u {
            let given = staged[VALUE_QUADS * QUERIES + slot];
            let new_peak = max(peak, given.x);
            let fades = vec2f(fade_to(new_peak, peak), fade_to(new_peak, given.x));
            peak = new_peak;
            total = total * fades.x + given.y * fades.y;
#for q in value_quads
            sum{{ q }} = sum{{ q }} * fades.x + staged[{{ q }}u * QUERIES + slot] * fades.y;
#endfor
        }
        workgroupBarrier();
    }
#endif

    if slice == 0u && first_row + slot == row {
        let factor = factor_for(total);
        let start = row_start(p.output_strides, head, row);
#for q in value_quads
        let column{{ q }} = 4u * (part * VALUE_QUADS + {{ q }}u);
        if column{{ q }} < {{ value_width }}u {
            let count = {{ value_width }}u - column{{ q }};
            store_quad(start + column{{ q }}, count, sum{{ q }} * factor);
        }
#endfor
    }
}
