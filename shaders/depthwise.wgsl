// Convolution in which each channel is a group. An invocation does four channels of one pixel.
// An integer product has so few taps that floats hold its sums exactly.

#set run = 1
#include "epilogue.wgsl"
#include "weights.wgsl"
#include "window.wgsl"

#if coding and coding.is_stored
{{ access.input(4, "a", "uint8") }}

fn quad_a(index: u32, stride: u32, count: u32) -> u32 {
#if wide_a
    return a[in_a(index) / 4u];
#else
    let at = index + min(vec4u(0u, 1u, 2u, 3u), vec4u(count - 1u));
    return word_of_bytes(vec4i(vec4u(load_a(at.x), load_a(at.y), load_a(at.z), load_a(at.w))));
#endif
}
#else
{{ access.quad_input(4, "a", wide_a) }}
#endif

#if coding
#include "quantization.wgsl"

fn values_of(four: Four) -> vec4f {
    return vec4f(bytes_of(codes_of(four) ^ BYTE_SIGNS)) - (input_zero + 128.0);
}
#else
alias Four = vec4f;

fn values_of(four: Four) -> vec4f {
    return four;
}
#endif

fn run(group: u32, local: u32) {
    let quads = (p.channels + 3u) / 4u;
    let pixel = global_index(group, local) / quads;
    let channel = global_index(group, local) % quads * 4u;
    if pixel >= p.rows {
        return;
    }
    let window = window_of(pixel);
    let strip = strip_of(vec2u(), channel, p.channels);
    let bias = bias_at(vec2u(), channel);
#if coding
    read_quantization();
#endif

    // A batch of taps is loaded before any is used, so a 3 x 3 window waits for memory once.
#set batch = 9 if wide_a else 1
    var sum = vec4f();
    let taps = p.window.x * p.window.y;
    for (var first = 0u; first < taps; first += {{ batch }}u) {
#for i in range(batch)
        var value{{ i }} = {{ "four_zeros" if coding else "Four" }}();
        var weights{{ i }} = Weights();
        let tap{{ i }} = tap_at(window, reach_of(first + {{ i }}u));
        if tap{{ i }}.is_inside & (first + {{ i }}u < taps) {
            let at = tap{{ i }}.pixel * p.channels + channel;
            value{{ i }} = quad_a(at, 1u, p.channels - channel);
            weights{{ i }} = fetch_weights(strip, first + {{ i }}u, taps);
        }
#endfor
#for i in range(batch)
        let row{{ i }} = unscaled_rows(weights{{ i }}, first + {{ i }}u)[0];
#set scaling = "" if coding else " * scales_of(weights%d)" % i
        sum = fma(values_of(value{{ i }}), row{{ i }}{{ scaling }}, sum);
#endfor
    }
#if coding
    sum = opaque_quad(sum * opaque_quad(input_scale * scales_of(fetch_weights(strip, 0u, 1u))));
#endif
    store_result(vec2u(), pixel, channel, 0u, sum, bias, addend_at(vec2u(), pixel, channel));
}
