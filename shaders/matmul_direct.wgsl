// A float product with no tiles, for many small matrices or a convolution's many small groups.
// An invocation makes one quad of the output.

#set run = 4
#include "matmul_operands.wgsl"

fn run(group: u32, local: u32) {
    let quads = (p.columns + 3u) / 4u;
    let column = global_index(group, local) % quads * 4u;
    // Neighbours go through the second batch axis first, since groups lie side by side.
    let line = global_index(group, local) / quads;
    let batch = vec2u(line / p.batches.y / p.rows, line % p.batches.y);
    let row = line / p.batches.y % p.rows;
    if batch.x >= p.batches.x {
        return;
    }
    let a_row = row_of(batch, row);
    let strip = strip_of(batch, column, p.columns);

    var sum = vec4f();
    for (var k = 0u; k < p.inner; k += 4u) {
        let values = fetch_a(a_row, k, p.inner);
        let weights = fetch_weights(strip, k, p.inner);
        let rows = unscaled_rows(weights, k);
#for lane in range(4)
        sum = multiply_add(values[{{ lane }}], rows[{{ lane }}] * scales_of(weights), sum);
#endfor
    }
    let addend = addend_at(batch, row, column);
    store_result(batch, row, column, 0u, sum, bias_at(batch, column), addend);
}
