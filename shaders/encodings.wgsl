// Between the bits in a buffer and the type that computes with them. Decoding ignores any bits
// above the element, and encoding leaves them zero.

#for type in ["float32", "int32", "uint32"]
fn decode_{{ type }}(bits: u32) -> {{ type }} { return bitcast<{{ type }}>(bits); }
fn encode_{{ type }}(x: {{ type }}) -> u32 { return bitcast<u32>(x); }
#endfor

#for type in ["int64", "uint64"]
fn decode_{{ type }}(bits: vec2u) -> {{ type }} { return bits; }
fn encode_{{ type }}(x: {{ type }}) -> vec2u { return x; }
#endfor

fn decode_int8(bits: u32) -> i32 { return bitcast<i32>(bits << 24u) >> 24u; }
fn encode_int8(x: i32) -> u32 { return bitcast<u32>(x) & 0xffu; }
fn decode_uint8(bits: u32) -> u32 { return bits & 0xffu; }
fn encode_uint8(x: u32) -> u32 { return x & 0xffu; }
fn decode_uint16(bits: u32) -> u32 { return bits & 0xffffu; }
fn encode_uint16(x: u32) -> u32 { return x & 0xffffu; }

// WGSL's own float16 conversions leave rounding, overflow and subnormals to the driver.
const HALF_REBIAS = (127u - 15u) << 23u;

fn decode_float16(bits: u32) -> f32 {
    let half = bits & 0x7fffu;
    var single = (half << 13u) + HALF_REBIAS;
    single = select(single, single | INFINITY, half >= 0x7c00u);
    single = select(single, bitcast<u32>(f32(half) * 0x1p-24f), half < 0x400u);
    return bitcast<f32>(single | ((bits << 16u) & SIGN));
}

fn encode_float16(x: f32) -> u32 {
    let single = magnitude_bits(x);
    let to_nearest_even = 0xfffu + ((single >> 13u) & 1u);
    var half = min((single - HALF_REBIAS + to_nearest_even) >> 13u, 0x7c00u);
    half = select(half, u32(round(abs(x) * 0x1p24f)), single < bitcast<u32>(0x1p-14f));
    half = select(half, 0x7e00u, is_nan(x));
    return half | (sign_bit(x) >> 16u);
}

// For the devices with subgroup matrices, whose conversions are taken as they are.
fn unpacked_quad(words: vec2u) -> vec4f {
    return vec4f(unpack2x16float(words.x), unpack2x16float(words.y));
}

fn packed_quad(x: vec4f) -> vec2u {
    return bitcast<vec2u>(vec4h(x));
}

const BYTE_SIGNS = 0x80808080u;

fn bytes_of(word: u32) -> vec4u {
    return (vec4u(word) >> vec4u(0u, 8u, 16u, 24u)) & vec4u(0xffu);
}

fn word_of_bytes(values: vec4i) -> u32 {
    let bytes = (bitcast<vec4u>(values) & vec4u(0xffu)) << vec4u(0u, 8u, 16u, 24u);
    return bytes.x | bytes.y | bytes.z | bytes.w;
}
