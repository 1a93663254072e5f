// From a texture to the bytes of [height, width, channels]. An invocation makes one word.

#do parameters(first_word="u32", words="u32", channels="u32", is_grey="u32", is_srgb="u32")

{{ access.declare(1, "output", "read_write", "u32") }}
#do binding(2, "image", "", "texture_2d<f32>")

// Loading from an sRGB texture gives linear light. This recovers what was stored.
fn to_srgb(linear: vec3f) -> vec3f {
    let curved = 1.055 * pow(linear, vec3f(1.0 / 2.4)) - 0.055;
    return select(curved, 12.92 * linear, linear <= vec3f(0.0031308));
}

fn byte_at(index: u32) -> u32 {
    let size = textureDimensions(image);
    let pixel = index / p.channels;
    var texel = textureLoad(image, vec2u(pixel % size.x, min(pixel / size.x, size.y - 1u)), 0);
    if p.is_grey == 1u {
        texel = texel.rrra;
    }
    if p.is_srgb == 1u {
        texel = vec4f(to_srgb(texel.rgb), texel.a);
    }
    return u32(round(255.0 * texel[index % p.channels]));
}

fn run(group: u32, local: u32) {
    if global_index(group, local) >= p.words {
        return;
    }
    var word = 0u;
    for (var byte = 0u; byte < 4u; byte++) {
        word |= byte_at(4u * (p.first_word + global_index(group, local)) + byte) << (8u * byte);
    }
    output[in_output(global_index(group, local))] = word;
}
