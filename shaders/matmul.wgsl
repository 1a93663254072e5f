// The tiled matrix product, which convolutions use too: there a row of A is a window, and a
// column is one channel of one tap.
//
// A workgroup makes one tile of the output. It walks the inner dimension DEPTH at a time, holding
// that part of A and B in workgroup memory while it fetches the next into registers. Everything
// moves in quads of four floats: along the inner dimension for A, along the columns for the rest.

#include "matmul_operands.wgsl"

const ROWS = {{ tile.rows }}u;
const QUADS = {{ tile.columns // 4 }}u;
const DEPTH = {{ tile.depth }}u;
const DEPTH_QUADS = DEPTH / 4u;
const INVOCATIONS = {{ tile.invocations }}u;
// How the invocations of one slice lie over the tile. Each has every DOWN-th row and every
// ACROSS-th quad.
const DOWN = {{ tile.down }}u;
const ACROSS = {{ tile.across }}u;
// Slices share out the depth, for tiles that are too small to keep a workgroup busy.
const SLICES = {{ tile.slices }}u;
const A_PITCH = {{ tile.a_pitch }}u;
const B_START = ROWS * A_PITCH;
const STAGE = B_START + DEPTH * QUADS;

#set a_fetches = range(tile.rows * tile.depth // 4 // tile.invocations)
#set b_fetches = range(tile.columns * tile.depth // 4 // tile.invocations)
#set own_rows = range(tile.rows // tile.down)
#set own_quads = range(tile.columns // 4 // tile.across)

// Variables of their own rather than an array, so that they stay in registers.
#macro sum(row, quad)
sum{{ row }}_{{ quad }}
#- endmacro

var<workgroup> staged: array<vec4f, {{ tile.workgroup_bytes // 16 }}>;

var<private> a_rows: array<Row, {{ a_fetches | length }}>;
var<private> b_start: u32;
var<private> b_columns_left: u32;
var<private> next_a: array<vec4f, {{ a_fetches | length }}>;
var<private> next_b: array<vec4f, {{ b_fetches | length }}>;

// Both operands are zero from `end` on.
fn fetch(local: u32, k: u32, end: u32) {
    let a_k = k + local % DEPTH_QUADS * 4u;
#for lane in range(1 if wide_a else 4)
    let column{{ lane }} = column_of(a_k + {{ lane }}u);
#endfor
#for i in a_fetches
    next_a[{{ i }}] = vec4f();
#for lane in range(1 if wide_a else 4)
    {
        let element = element_at(a_rows[{{ i }}], column{{ lane }});
        if element.exists & (a_k + {{ lane }}u < end) {
#if wide_a
            next_a[{{ i }}] = a[in_a(element.index) / 4u];
#else
            next_a[{{ i }}][{{ lane }}] = a[in_a(element.index)];
#endif
        }
    }
#endfor
#endfor
#for i in b_fetches
    next_b[{{ i }}] = vec4f();
    {
        let b_k = k + local / QUADS + {{ i }}u * (INVOCATIONS / QUADS);
        if b_k < end {
            next_b[{{ i }}] = quad_b(b_start + b_k * p.b_strides.z, p.b_strides.w, b_columns_left);
        }
    }
#endfor
}

fn run(group: u32, local: u32) {
    let first_column = group % p.grid.x * QUADS * 4u;
    let first_row = group / p.grid.x % p.grid.y * ROWS;
    let batch = batch_of(group / p.grid.x / p.grid.y % p.grid.z);
    let split = group / p.grid.x / p.grid.y / p.grid.z;
    if split >= p.grid.w {
        return;
    }
    let begin = split * p.inner_per_split;
    let end = min(begin + p.inner_per_split, p.inner);

    // Rows and columns past the edge repeat the last, and are never stored.
#for i in a_fetches
    let a_row{{ i }} = local / DEPTH_QUADS + {{ i }}u * (INVOCATIONS / DEPTH_QUADS);
    a_rows[{{ i }}] = row_of(batch, min(first_row + a_row{{ i }}, p.rows - 1u));
#endfor
    let b_column = min(first_column + local % QUADS * 4u, (p.columns - 1u) & ~3u);
    b_start = row_start(p.b_strides, batch, 0u) + b_column * p.b_strides.w;
    b_columns_left = p.columns - b_column;

    // Neighbours form 2 x 2 blocks, so that each read of workgroup memory serves a pair.
    let slice = local / (DOWN * ACROSS) % SLICES;
    let x = local / 2u % ACROSS;
    let y = local / (2u * ACROSS) % (DOWN / 2u) * 2u + local % 2u;

#for r in own_rows
#for q in own_quads
    var {{ sum(r, q) }} = vec4f();
#endfor
#endfor
    var stage = 0u;
    fetch(local, begin, end);
    for (var k = begin; k < end; k += DEPTH) {
#for i in a_fetches
        staged[stage + a_row{{ i }} * A_PITCH + local % DEPTH_QUADS] = next_a[{{ i }}];
#endfor
#for i in b_fetches
        staged[stage + B_START + local + {{ i }}u * INVOCATIONS] = next_b[{{ i }}];
#endfor
        workgroupBarrier();
        fetch(local, k + DEPTH, end);

        let a_at = stage + y * A_PITCH + slice;
        let b_at = stage + B_START + slice * 4u * QUADS + x;
#for step in range(0, tile.depth // 4, tile.slices)
        {
#for r in own_rows
            let a{{ r }} = staged[a_at + {{ r }}u * DOWN * A_PITCH + {{ step }}u];
#endfor
#for lane in range(4)
#for q in own_quads
#set b = "b%d_%d" % (lane, q)
            let {{ b }} = staged[b_at + {{ 4 * step + lane }}u * QUADS + {{ q }}u * ACROSS];
#for r in own_rows
            {{ sum(r, q) }} = fma(vec4f(a{{ r }}[{{ lane }}]), {{ b }}, {{ sum(r, q) }});
#endfor
#endfor
#endfor
        }
#endfor
#if tile.stages == 2
        stage = STAGE - stage;
#else
        workgroupBarrier();
#endif
    }

    let shift = split * p.split_stride;
#if tile.slices == 1
#for q in own_quads
    {
        let column = first_column + 4u * (x + {{ q }}u * ACROSS);
        let bias = bias_at(batch, column);
#for r in own_rows
        let row{{ r }} = first_row + y + {{ r }}u * DOWN;
        let result{{ r }} = with_addends(batch, row{{ r }}, column, {{ sum(r, q) }}, bias);
#endfor
#for r in own_rows
        store_result(batch, row{{ r }}, column, shift, result{{ r }});
#endfor
    }
#endfor
#else
    let own_start = (slice * ROWS + y) * QUADS + x;
    workgroupBarrier();
#for r in own_rows
#for q in own_quads
    staged[own_start + {{ r }}u * DOWN * QUADS + {{ q }}u * ACROSS] = {{ sum(r, q) }};
#endfor
#endfor
    workgroupBarrier();
    for (var quad = local; quad < ROWS * QUADS; quad += INVOCATIONS) {
        var sum = staged[quad];
#for slice in range(1, tile.slices)
        sum += staged[{{ slice }}u * ROWS * QUADS + quad];
#endfor
        let row = first_row + quad / QUADS;
        let column = first_column + quad % QUADS * 4u;
        let result = with_addends(batch, row, column, sum, bias_at(batch, column));
        store_result(batch, row, column, shift, result);
    }
#endif
}
