// Adds up the partial products of a split inner dimension, in order, and applies the epilogue.

#include "epilogue.wgsl"

#do parameters(quads="u32", splits="u32")

// [splits, batch, batch, rows, columns], with the columns padded to whole quads.
{{ access.quad_input(4, "partials", true) }}

fn run(group: u32, local: u32) {
    let quad = global_index(group, local);
    if quad >= p.quads {
        return;
    }
    var sum = vec4f();
    for (var first = 0u; first < p.splits; first += 8u) {
#for i in range(8)
        let split{{ i }} = min(first + {{ i }}u, p.splits - 1u);
        let part{{ i }} = quad_partials(4u * (split{{ i }} * p.quads + quad), 1u, 4u);
#endfor
#for i in range(8)
        sum += select(vec4f(), part{{ i }}, first + {{ i }}u < p.splits);
#endfor
    }
    let row_quads = (p.columns + 3u) / 4u;
    let column = quad % row_quads * 4u;
    let row = quad / row_quads % p.rows;
    let batch = batch_of(quad / row_quads / p.rows);
    let addend = addend_at(batch, row, column);
    store_result(batch, row, column, 0u, sum, bias_at(batch, column), addend);
}
