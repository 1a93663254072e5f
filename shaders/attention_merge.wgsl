// Merges the splits of attention_few.wgsl, in order. An invocation makes one quad of the output.

#include "softmax_sums.wgsl"
#do parameters(batches="u32", heads="u32", query_count="u32", value_width="u32", splits="u32")
#do parameters(output_strides="vec4u")

{{ access.quad_output(wide) }}
// [batch, heads, queries, splits, quads]: those of the sum, and one with the peak and the total.
{{ access.quad_input(2, "partials", true) }}

fn run(group: u32, local: u32) {
    let quads = (p.value_width + 3u) / 4u;
    let line = global_index(group, local) / quads;
    let column = global_index(group, local) % quads * 4u;
    let head = vec2u(line / p.query_count / p.heads, line / p.query_count % p.heads);
    if head.x >= p.batches {
        return;
    }
    var sum = vec4f();
    var total = 0.0f;
    var peak = LOWEST_PEAK;
    for (var first = 0u; first < p.splits; first += 8u) {
        var new_peak = peak;
#for i in range(8)
        let split{{ i }} = min(first + {{ i }}u, p.splits - 1u);
        let at{{ i }} = (line * p.splits + split{{ i }}) * 4u * (quads + 1u);
        let sum{{ i }} = quad_partials(at{{ i }} + column, 1u, 4u);
        let state{{ i }} = quad_partials(at{{ i }} + 4u * quads, 1u, 4u);
        new_peak = max(new_peak, state{{ i }}.x);
#endfor
        let fade = fade_to(new_peak, peak);
        peak = new_peak;
        sum *= fade;
        total *= fade;
#for i in range(8)
        if first + {{ i }}u < p.splits {
            let fade = fade_to(peak, state{{ i }}.x);
            sum += sum{{ i }} * fade;
            total += state{{ i }}.y * fade;
        }
#endfor
    }
    let start = row_start(p.output_strides, head, line % p.query_count);
    store_quad(start + column, p.value_width - column, sum * factor_for(total));
}
