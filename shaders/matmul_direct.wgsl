// A matrix product with no tiles, for many small matrices or a convolution's many small groups.
// An invocation makes one quad of the output.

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
    let b_start = row_start(p.b_strides, batch, 0u) + column * p.b_strides.w;

#set lanes = 4 if wide_a else 1
    var sum = vec4f();
    for (var k = 0u; k < p.inner; k += {{ lanes }}u) {
        let element = element_at(a_row, column_of(k));
        var values = vec4f();
        if element.exists {
            values = vec4f(a[in_a(element.index) / {{ lanes }}u]);
        }
#for lane in range(lanes)
        let b_at{{ lane }} = b_start + (k + {{ lane }}u) * p.b_strides.z;
        sum += values[{{ lane }}] * quad_b(b_at{{ lane }}, p.b_strides.w, p.columns - column);
#endfor
    }
    let result = with_addends(batch, row, column, sum, bias_at(batch, column));
    store_result(batch, row, column, 0u, result);
}
