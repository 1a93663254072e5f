// One row times a matrix, for which the time goes in reading the weights. A workgroup makes ACROSS
// quads of the output, and its slices share out the inner dimension, `runs` runs of rows at a time.
//
// With a `gain_binding`, the row is RMS-normalized on the way. If it `is_pair`, the row meets a
// second matrix too, whose product is the gate.

#set terms = 4 if coding else 1
#include "matmul_operands.wgsl"
#include "lanes.wgsl"

const INVOCATIONS = 256u;
const ACROSS = {{ across }}u;
const SLICES = INVOCATIONS / ACROSS;
const RUN = {{ run }}u;

#set quads = range(run // terms // 4)
#set prefixes = ["", "second_"] if is_pair is defined else [""]
#set totals = {"sum": "Quad"}
#if is_pair is defined
#do totals.update(second_sum="Quad")
#do parameters(second_scale="f32")
#endif
#if gain_binding is defined
#do totals.update(squares="f32")
#do parameters(epsilon="f32")
{{ access.quad_input(gain_binding, "gains", true) }}
#endif

#for name, type in totals.items()
var<workgroup> shared_{{ name }}: array<{{ type }}, INVOCATIONS>;
#endfor

fn run(group: u32, local: u32, lanes: u32) {
    let strips = (p.columns + 4u * ACROSS - 1u) / (4u * ACROSS);
    let down = divide(group, p.rows);
    let across = divide(down.x, strips);
    let row = down.y;
    let column = (across.y * ACROSS + local % ACROSS) * 4u;
    let batch = batch_of(across.x);
    if batch.x >= p.batches.x {
        return;
    }
    prepare();
#if is_pair is not defined
    let bias = bias_at(batch, column);
    let addend = addend_at(batch, row, column);
#endif
    let a_row = row_of(batch, row);
    let strip = strip_of(batch, column, p.columns);

#for name, type in totals.items()
    var {{ name }} = {{ type }}();
#endfor
    for (var first = local / ACROSS * RUN; first < p.inner; first += {{ runs }}u * SLICES * RUN) {
#for i in range(runs)
        let k{{ i }} = first + {{ i }}u * SLICES * RUN;
#for prefix in prefixes
        let {{ prefix }}weights{{ i }} = fetch_{{ prefix }}weights(strip, k{{ i }}, p.inner);
#endfor
#for q in quads
        var a{{ i }}_{{ q }} = fetch_a(a_row, k{{ i }} + {{ 4 * q }}u * TERMS, p.inner);
#endfor
#endfor
#for i in range(runs)
#for q in quads if gain_binding is defined
        squares += dot(a{{ i }}_{{ q }}, a{{ i }}_{{ q }});
        a{{ i }}_{{ q }} *= quad_gains(min(k{{ i }} + {{ 4 * q }}u, p.inner - 4u), 1u, 4u);
#endfor
#for prefix in prefixes
        {
            let weights = {{ prefix }}weights{{ i }};
            let rows = unscaled_rows(weights, k{{ i }});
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
            {{ prefix }}sum += part{{ " * scales_of(weights)" if format.is_scaled }};
        }
#endfor
#endfor
    }

#if shuffles
    for (var apart = ACROSS; apart < lanes; apart *= 2u) {
#for name in totals
        {{ name }} += subgroupShuffleXor({{ name }}, apart);
#endfor
    }
#for name in totals
    shared_{{ name }}[local] = {{ name }};
#endfor
    workgroupBarrier();
    if local < ACROSS {
        for (var other = max(ACROSS, lanes); other < INVOCATIONS; other += max(ACROSS, lanes)) {
#for name in totals
            {{ name }} += shared_{{ name }}[local + other];
#endfor
        }
#else
    // The slices are added up in two rounds, the first of which leaves eight.
#for name in totals
    shared_{{ name }}[local] = {{ name }};
#endfor
    workgroupBarrier();
    if local < 8u * ACROSS {
#for name in totals
        for (var other = 8u * ACROSS; other < INVOCATIONS; other += 8u * ACROSS) {
            {{ name }} += shared_{{ name }}[local + other];
        }
        shared_{{ name }}[local] = {{ name }};
#endfor
    }
    workgroupBarrier();
    if local < ACROSS {
#for name in totals
#for other in range(1, 8)
        {{ name }} += shared_{{ name }}[local + {{ other }}u * ACROSS];
#endfor
#endfor
#endif
#if gain_binding is defined
        let spread = sqrt_float32(div_float32(squares, f32(p.inner)) + p.epsilon);
#for prefix in prefixes
        {{ prefix }}sum *= div_float32(1.0, spread);
#endfor
#endif
#if is_pair is defined
        let bias = vec4f();
        let addend = second_sum * p.second_scale;
#endif
        store_result(batch, row, column, 0u, product_of(batch, column, sum), bias, addend);
    }
}
