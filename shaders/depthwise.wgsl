// Convolution in which each channel is a group. An invocation does four channels of one pixel.

#include "epilogue.wgsl"
#include "window.wgsl"

{{ access.quad_input(4, "input", wide_output) }}
{{ access.quad_input(5, "weights", wide_output) }}

fn run(group: u32, local: u32) {
    let quads = (p.channels + 3u) / 4u;
    let pixel = global_index(group, local) / quads;
    let channel = global_index(group, local) % quads * 4u;
    if pixel >= p.rows {
        return;
    }
    let window = window_of(pixel);
    let count = p.channels - channel;
    let bias = bias_at(vec2u(), channel);

    // A batch of taps is loaded before any is used, so a 3 x 3 window waits for memory once.
#set batch = 9 if wide_output else 1
    var sum = vec4f();
    let taps = p.window.x * p.window.y;
    for (var first = 0u; first < taps; first += {{ batch }}u) {
#for i in range(batch)
        var value{{ i }} = vec4f();
        var weight{{ i }} = vec4f();
        let tap{{ i }} = tap_at(window, reach_of(first + {{ i }}u));
        if tap{{ i }}.is_inside & (first + {{ i }}u < taps) {
            value{{ i }} = quad_input(tap{{ i }}.pixel * p.channels + channel, 1u, count);
            weight{{ i }} = quad_weights((first + {{ i }}u) * p.channels + channel, 1u, count);
        }
#endfor
#for i in range(batch)
        sum = fma(value{{ i }}, weight{{ i }}, sum);
#endfor
    }
    store_result(vec2u(), pixel, channel, 0u, with_addends(vec2u(), pixel, channel, sum, bias));
}
