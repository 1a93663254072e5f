// The tiled product on subgroup matrices, which is how WGSL reaches tensor cores: float16 terms
// into float32 sums, or int8 terms into int32 sums.
//
// As in matmul.wgsl, a workgroup makes one tile, and holds a part of A and B in workgroup memory
// while it fetches the next. Both move in chunks of 16 bytes, and a line of A is a part of a
// row. Each subgroup has a block of the tile, whose sums it keeps in matrices.

#set terms = 16 if coding else 8
#set run = terms
#set rounds_to_half = not coding
#set copies_b = "b" in halves and b_in_chunks and 8 * tile.chunks <= tile.columns
#include "matmul_operands.wgsl"
#set subgroups = tile.down * tile.across
#include "matrices.wgsl"
#include "matmul_grid.wgsl"

#set invocations = subgroups * shape.subgroup_size
#set a_fetches = range(ceil_div(tile.rows * tile.chunks, invocations))
#set own_rows = range(tile.rows // tile.down // shape.m)
#set own_columns = range(tile.columns // tile.across // shape.n)
// A matrix starts at an element of the array, so a chunk that two of them share takes two.
#set parts = [terms // shape.k, 1] | max

const ROWS = {{ tile.rows }}u;
const COLUMNS = {{ tile.columns }}u;
const CHUNKS = {{ tile.chunks }}u;
const CHUNK_TERMS = {{ terms }}u;
const PITCH = CHUNKS + 1u;  // so that neighbouring lines are in different banks
const PARTS = {{ parts }}u;
const B_START = ROWS * PITCH;
const OWN_ROWS = ROWS / {{ tile.down }}u;
const OWN_COLUMNS = COLUMNS / {{ tile.across }}u;
const OWN_QUADS = OWN_COLUMNS / 4u;
const SUMS_PITCH = OWN_QUADS + 2u;  // so that the lines of a stored matrix are in different banks

var<workgroup> staged: array<vec{{ 4 // parts }}u, {{ tile.workgroup_bytes(shape) // 16 * parts }}>;

fn put(at: u32, chunk: vec4u) {
#if parts == 1
    staged[at] = chunk;
#else
    staged[2u * at] = chunk.xy;
    staged[2u * at + 1u] = chunk.zw;
#endif
}

fn chunk_at(at: u32) -> vec4u {
    return {{ "staged[at]" if parts == 1 else "vec4u(staged[2u * at], staged[2u * at + 1u])" }};
}

#include "matrices_b_rows.wgsl" if copies_b else "matrices_b_columns.wgsl"

#set has_fetch = "a_line(local, 0u) < ROWS" if tile.rows * tile.chunks % invocations else "true"
var<private> a_rows: array<Row, {{ a_fetches | length }}>;
var<private> next_a: array<Fetched, {{ a_fetches | length }}>;

// An invocation has the same chunk of several rows of A.
fn a_line(local: u32, fetch: u32) -> u32 {
    return local / CHUNKS + fetch * (INVOCATIONS / CHUNKS);
}

fn fetch(local: u32, first: u32, end: u32) {
    if {{ has_fetch }} {
#for i in a_fetches
        next_a[{{ i }}] = fetch_a(a_rows[{{ i }}], first + local % CHUNKS * CHUNK_TERMS, end);
#endfor
    }
    fetch_b(local, first, end);
}

fn put_fetched(local: u32, first: u32) {
    if {{ has_fetch }} {
#for i in a_fetches
        put(a_line(local, {{ i }}u) * PITCH + local % CHUNKS, words_of(next_a[{{ i }}]));
#endfor
    }
    put_b(local, first);
}

fn a_matrix(row: u32, k: u32) -> Left {
    let at = row * PITCH * PARTS + k * PARTS / CHUNK_TERMS;
    return subgroupMatrixLoad<Left, row_major>(&staged, at, PITCH * PARTS);
}

fn run(group: u32, subgroup: u32, lane: u32) {
    let place = place_of(group);
#for name in ("first_row", "first_column", "batch", "split")
    let {{ name }} = place.{{ name }};
#endfor
    if split >= p.grid.w {
        return;
    }
    let begin = split * p.inner_per_split;
    let end = min(begin + p.inner_per_split, p.inner);
    let local = subgroup * SUBGROUP_SIZE + lane;
    let own_row = subgroup / {{ tile.across }}u % {{ tile.down }}u * OWN_ROWS;
    let own_column = subgroup % {{ tile.across }}u * OWN_COLUMNS;
#for i in a_fetches
    a_rows[{{ i }}] = row_of(batch, min(first_row + a_line(local, {{ i }}u), p.rows - 1u));
#endfor
    start_b(local, batch, first_column);
    prepare();

#for r in own_rows
#for c in own_columns
    var sums{{ r }}_{{ c }} = Sums();
#endfor
#endfor
    fetch(local, begin, end);
    for (var k = begin; k < end; k += CHUNKS * CHUNK_TERMS) {
        put_fetched(local, k);
        workgroupBarrier();
#if tile.fetches_late
        // The compiler moves loads up across a barrier, but not across a loop, even an empty one.
        for (var never = 0u; never < hidden_zero(); never++) {
            workgroupBarrier();
        }
#endif
        fetch(local, k + CHUNKS * CHUNK_TERMS, end);
#for step in range(0, tile.chunks * terms, shape.k)
        {
#for c in own_columns
            let b{{ c }} = b_matrix({{ step }}u, own_column + {{ c * shape.n }}u);
#endfor
#for r in own_rows
            let a{{ r }} = a_matrix(own_row + {{ r * shape.m }}u, {{ step }}u);
#for c in own_columns
#set sums = "sums%d_%d" % (r, c)
            {{ sums }} = subgroupMatrixMultiplyAccumulate(a{{ r }}, b{{ c }}, {{ sums }});
#endfor
#endfor
        }
#endfor
        workgroupBarrier();
    }

    // The sums reach the epilogue through workgroup memory, a row of matrices in each turn, while
    // the addends of the next turn are on their way.
#set quads = range(shape.m * tile.columns // tile.across // 4 // shape.subgroup_size)
#set strips = [tile.columns // tile.across // 4 // shape.subgroup_size, 1] | max
    let own_start = subgroup * {{ shape.m }}u * SUMS_PITCH;
#for i in quads
    let line{{ i }} = lane / OWN_QUADS + {{ i }}u * SUBGROUP_SIZE / OWN_QUADS;
    let quad{{ i }} = lane % OWN_QUADS + {{ i }}u * SUBGROUP_SIZE % OWN_QUADS;
    let column{{ i }} = first_column + own_column + 4u * quad{{ i }};
    var next_addend{{ i }} = addend_at(batch, first_row + own_row + line{{ i }}, column{{ i }});
#endfor
#for i in range(strips)
    let bias{{ i }} = bias_at(batch, column{{ i }});
#endfor
    for (var turn = 0u; turn < {{ own_rows | length }}u; turn++) {
        let top = first_row + own_row + turn * {{ shape.m }}u;
        workgroupBarrier();
#for r in own_rows
        if turn == {{ r }}u {
#for c in own_columns
            subgroupMatrixStore<row_major>(&staged, (own_start + {{ c * shape.n // 4 }}u) * PARTS,
                sums{{ r }}_{{ c }}, SUMS_PITCH * PARTS);
#endfor
        }
#endfor
        workgroupBarrier();
#for i in quads
        let addend{{ i }} = next_addend{{ i }};
#endfor
        if (p.has_addend == 1u) & (turn + 1u < {{ own_rows | length }}u) {
#for i in quads
            next_addend{{ i }} = addend_at(batch, top + {{ shape.m }}u + line{{ i }}, column{{ i }});
#endfor
        }
#for i in quads
        let sum{{ i }} = chunk_at(own_start + line{{ i }} * SUMS_PITCH + quad{{ i }});
        let product{{ i }} = product_of(batch, column{{ i }}, bitcast<Quad>(sum{{ i }}));
#endfor
#for i in quads
        store_result(batch, top + line{{ i }}, column{{ i }}, split * p.split_stride,
            product{{ i }}, bias{{ i % strips }}, addend{{ i }});
#endfor
    }
}
