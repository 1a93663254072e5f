// One row times a matrix, for which the time goes in reading the weights. A workgroup makes ACROSS
// quads of the output, and its slices share out the inner dimension, `runs` runs of rows at a time.

#set terms = 4 if coding else 1
#include "matmul_operands.wgsl"

const INVOCATIONS = 256u;
const ACROSS = {{ across }}u;
const SLICES = INVOCATIONS / ACROSS;
const RUN = {{ run }}u;

var<workgroup> sums: array<Quad, INVOCATIONS>;

#set quads = range(run // terms // 4)

fn run(group: u32, local: u32) {
    let strips = (p.columns + 4u * ACROSS - 1u) / (4u * ACROSS);
    let row = group % p.rows;
    let column = (group / p.rows % strips * ACROSS + local % ACROSS) * 4u;
    let batch = batch_of(group / p.rows / strips);
    if batch.x >= p.batches.x {
        return;
    }
    prepare();
    let bias = bias_at(batch, column);
    let addend = addend_at(batch, row, column);
    let a_row = row_of(batch, row);
    let strip = strip_of(batch, column, p.columns);

    var sum = Quad();
    for (var first = local / ACROSS * RUN; first < p.inner; first += {{ runs }}u * SLICES * RUN) {
#for i in range(runs)
        let k{{ i }} = first + {{ i }}u * SLICES * RUN;
        let weights{{ i }} = fetch_weights(strip, k{{ i }}, p.inner);
#for q in quads
        let a{{ i }}_{{ q }} = fetch_a(a_row, k{{ i }} + {{ 4 * q }}u * TERMS, p.inner);
#endfor
#endfor
#for i in range(runs)
        {
            let rows = unscaled_rows(weights{{ i }}, k{{ i }});
            var part = Quad();
#for q in quads
            let words{{ q }} = words_of(a{{ i }}_{{ q }});
#for lane in range(4)
            part = multiply_add(words{{ q }}[{{ lane }}], rows[{{ 4 * q + lane }}], part);
#endfor
#if coding and format.has_zero_points
            part = less_zero_points(batch, column, part, centred_sum(words{{ q }}));
#endif
#endfor
            sum += part{{ " * scales_of(weights%d)" % i if format.is_scaled }};
        }
#endfor
    }

    // The slices are added up in two rounds, the first of which leaves eight.
    sums[local] = sum;
    workgroupBarrier();
    if local < 8u * ACROSS {
        for (var other = 8u * ACROSS; other < INVOCATIONS; other += 8u * ACROSS) {
            sum += sums[local + other];
        }
        sums[local] = sum;
    }
    workgroupBarrier();
    if local < ACROSS {
#for other in range(1, 8)
        sum += sums[local + {{ other }}u * ACROSS];
#endfor
        store_result(batch, row, column, 0u, product_of(batch, column, sum), bias, addend);
    }
}
