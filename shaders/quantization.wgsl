// The input of an integer product, as int8 codes. uint8 codes and their zero point are less 128.

// The scale and the zero point, or the range that they are to span: see range.wgsl.
{{ access.declare(8, "quantization", "read", "f32") }}

#set excess = 128 if coding.data_type == "uint8" else 0

var<private> input_scale: f32;
var<private> inverse_scale: f32;
var<private> input_zero: f32;

fn read_quantization() {
    let given = vec2f(quantization[in_quantization(0u)], quantization[in_quantization(1u)]);
#if coding.is_range
    let step = div_float32(given.x + given.y, 255.0);
    input_scale = select(step, 1.0, step == 0.0);
    input_zero = round(clamp(div_float32(given.x, input_scale), 0.0, 255.0)) - {{ excess }}.0;
#else
    input_scale = given.x;
    input_zero = given.y - {{ excess }}.0;
#endif
    inverse_scale = 1.0 / input_scale;
}

#if coding.is_stored
alias Four = u32;  // neighbouring elements, as they are in the input

fn four_zeros() -> Four {
    return (bitcast<u32>(i32(input_zero) + {{ excess }}) & 0xffu) * 0x01010101u;
}

fn codes_of(four: Four) -> u32 {
    return four{{ " ^ BYTE_SIGNS" if excess }};
}
#else
alias Four = vec4f;

fn four_zeros() -> Four {
    return Four();
}

// A product with the inverse rounds as the quotient does, unless it is near a tie or not finite.
fn codes_of(four: Four) -> u32 {
    let estimate = opaque_quad(four * inverse_scale);
    var rounded = round(estimate);
    let distances = bitcast<vec4u>(estimate - rounded) & vec4u(~SIGN);
    if any(distances > vec4u(bitcast<u32>(0.4998f))) {
        for (var lane = 0u; lane < 4u; lane++) {
            rounded[lane] = rounded_quotient(four[lane], input_scale);
        }
    }
    return word_of_bytes(vec4i(clamp(rounded + input_zero, vec4f(-128.0), vec4f(127.0))));
}
#endif
