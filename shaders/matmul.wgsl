// The tiled matrix product, which convolutions use too: there a row of A is a window, and a
// column is one channel of one tap.
//
// A workgroup makes one tile of the output. It walks the inner dimension DEPTH at a time, holding
// that part of A and B in workgroup memory while it fetches the next into registers. Everything
// moves in quads of four words: along the inner dimension for A, along the columns for the rest.
// Narrow weights are decoded, and an integer product's input is quantized, on their way there.

#set a_fetches = range(tile.rows * tile.depth // 4 // tile.invocations)
#set b_fetches = range(tile.columns * tile.depth // 4 // tile.invocations)
#set own_rows = range(tile.rows // tile.down)
#set own_quads = range(tile.columns // 4 // tile.across)
#set sums_rows = coding and format.has_zero_points
#set run = b_fetches | length * (4 if coding else 1)
#include "matmul_operands.wgsl"

#include "matmul_grid.wgsl"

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

// Variables of their own rather than an array, so that they stay in registers.
#macro sum(row, quad)
sum{{ row }}_{{ quad }}
#- endmacro

var<workgroup> staged: array<Quad, {{ tile.workgroup_bytes // 16 }}>;

var<private> a_rows: array<Row, {{ a_fetches | length }}>;
var<private> strip: Strip;
var<private> next_a: array<Fetched, {{ a_fetches | length }}>;
var<private> next_b: Weights;

// The first of the rows of B that an invocation fetches.
fn b_row(local: u32) -> u32 {
    return local / QUADS * {{ b_fetches | length }}u;
}

// Both operands are zero from `end` on.
fn fetch(local: u32, k: u32, end: u32) {
#for i in a_fetches
    next_a[{{ i }}] = fetch_a(a_rows[{{ i }}], k + local % DEPTH_QUADS * 4u * TERMS, end);
#endfor
    next_b = fetch_weights(strip, k + b_row(local) * TERMS, end);
}

fn run(group: u32, local: u32) {
    let place = place_of(group);
#for name in ("first_row", "first_column", "batch", "split")
    let {{ name }} = place.{{ name }};
#endfor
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
    strip = strip_of(batch, first_column + local % QUADS * 4u, p.columns);
    prepare();

    // Neighbours form 2 x 2 blocks, so that each read of workgroup memory serves a pair.
    let slice = local / (DOWN * ACROSS) % SLICES;
    let x = local / 2u % ACROSS;
    let y = local / (2u * ACROSS) % (DOWN / 2u) * 2u + local % 2u;

#for r in own_rows
#for q in own_quads
    var {{ sum(r, q) }} = Quad();
#endfor
#if sums_rows
    var row_sum{{ r }} = 0u;
#endif
#endfor
    var stage = 0u;
    fetch(local, begin, end);
    for (var k = begin; k < end; k += DEPTH * TERMS) {
#for i in a_fetches
        staged[stage + a_row{{ i }} * A_PITCH + local % DEPTH_QUADS] = words_of(next_a[{{ i }}]);
#endfor
        let rows = unscaled_rows(next_b, k + b_row(local));
#for i in b_fetches
        staged[stage + B_START + (b_row(local) + {{ i }}u) * QUADS + local % QUADS] =
            rows[{{ i }}]{{ " * scales_of(next_b)" if format.is_scaled }};
#endfor
        workgroupBarrier();
        fetch(local, k + DEPTH * TERMS, end);

        let a_at = stage + y * A_PITCH + slice;
        let b_at = stage + B_START + slice * 4u * QUADS + x;
#for step in range(0, tile.depth // 4, tile.slices)
        {
#for r in own_rows
            let a{{ r }} = staged[a_at + {{ r }}u * DOWN * A_PITCH + {{ step }}u];
#if sums_rows
            row_sum{{ r }} += centred_sum(a{{ r }});
#endif
#endfor
#for lane in range(4)
#for q in own_quads
#set b = "b%d_%d" % (lane, q)
            let {{ b }} = staged[b_at + {{ 4 * step + lane }}u * QUADS + {{ q }}u * ACROSS];
#if tile.slices > 1
#for r in own_rows
            {{ sum(r, q) }} = multiply_add(a{{ r }}[{{ lane }}], {{ b }}, {{ sum(r, q) }});
#endfor
#else
// Going down and up the rows in turn lets each step reuse an operand of the step before.
#for c in "xyzw"
#for r in (own_rows if loop.index % 2 else own_rows | reverse)
#set own = "%s.%s" % (sum(r, q), c)
            {{ own }} = add_term(a{{ r }}[{{ lane }}], {{ b }}.{{ c }}, {{ own }});
#endfor
#endfor
#endif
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

#for q in own_quads if sums_rows
    let column{{ q }} = first_column + 4u * (x + {{ q }}u * ACROSS);
#for r in own_rows
    {{ sum(r, q) }} = less_zero_points(batch, column{{ q }}, {{ sum(r, q) }}, row_sum{{ r }});
#endfor
#endfor
    let shift = split * p.split_stride;
#if tile.slices == 1
#for q in own_quads
    {
        let column = first_column + 4u * (x + {{ q }}u * ACROSS);
        let bias = bias_at(batch, column);
#for r in own_rows
        let row{{ r }} = first_row + y + {{ r }}u * DOWN;
        let addend{{ r }} = addend_at(batch, row{{ r }}, column);
        let product{{ r }} = product_of(batch, column, {{ sum(r, q) }});
#endfor
#for r in own_rows
        store_result(batch, row{{ r }}, column, shift, product{{ r }}, bias, addend{{ r }});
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
        let bias = bias_at(batch, column);
        let addend = addend_at(batch, row, column);
        store_result(batch, row, column, shift, product_of(batch, column, sum), bias, addend);
    }
#endif
}
