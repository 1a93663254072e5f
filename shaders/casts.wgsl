// Conversions between the compute types. Integers wrap; floats truncate and saturate.

fn uint32_to_uint64(x: u32) -> uint64 { return vec2u(x, 0u); }
fn int32_to_uint64(x: i32) -> uint64 { return bitcast<vec2u>(vec2i(x, x >> 31u)); }
fn int64_to_uint64(x: int64) -> uint64 { return x; }
fn uint64_to_uint32(x: uint64) -> u32 { return x.x; }
fn uint64_to_int32(x: uint64) -> i32 { return bitcast<i32>(x.x); }
fn uint64_to_int64(x: uint64) -> int64 { return x; }

#for source in ["int32", "uint32", "int64"]
#for result in ["int32", "uint32", "int64"] if result != source
fn {{ source }}_to_{{ result }}(x: {{ source }}) -> {{ result }} {
    return uint64_to_{{ result }}({{ source }}_to_uint64(x));
}
#endfor
#endfor

// WGSL's conversion may round either way. Each half converts exactly, and their sum rounds to even.
#for type in ["int32", "uint32"]
fn {{ type }}_to_float32(x: {{ type }}) -> f32 {
    return add_float32(f32(x >> 16u) * 0x1p16f, f32(x & 0xffff));
}
#endfor

fn uint64_to_float32(x: uint64) -> f32 {
    let zeros = countLeadingZeros(x.y);
    let top = shift_left64(x, zeros);
    // Whatever is dropped still breaks a tie, through the lowest bit.
    return opaque(uint32_to_float32(top.y | u32(top.x != 0u)) * power_of_two(32 - i32(zeros)));
}

fn int64_to_float32(x: int64) -> f32 {
    return flip_sign(uint64_to_float32(abs_int64(x)), x.y & SIGN);
}

fn float32_to_int32(x: f32) -> i32 {
    return select(select(i32(x), 0x7fffffff, x >= 0x1p31f), 0, is_nan(x));
}

fn float32_to_uint32(x: f32) -> u32 {
    return select(select(u32(x), 0xffffffffu, x >= 0x1p32f), 0u, is_nan(x));
}

fn float32_to_uint64(x: f32) -> uint64 {
    let high = floor(x * 0x1p-32f);
    let words = vec2u(u32(x - opaque(high) * 0x1p32f), u32(high));
    return select(select(words, ~ZERO64, x >= 0x1p64f), ZERO64, is_nan(x) || sign_bit(x) != 0u);
}

fn float32_to_int64(x: f32) -> int64 {
    let negative = sign_bit(x) != 0u;
    let limit = select(vec2u(0xffffffffu, ~SIGN), vec2u(0u, SIGN), negative);
    let magnitude = min_uint64(float32_to_uint64(abs_float32(x)), limit);
    return select(magnitude, neg_int64(magnitude), negative);
}

// Quantization, in which NaN gives the zero point.
fn rounded_or_zero(x: f32) -> f32 { return select(round(x), 0.0, is_nan(x)); }
fn rounded_quotient(x: f32, scale: f32) -> f32 { return rounded_or_zero(div_float32(x, scale)); }
fn saturate_int8(x: f32) -> int32 { return i32(clamp(x, -128.0, 127.0)); }
fn saturate_uint8(x: f32) -> uint32 { return u32(clamp(x, 0.0, 255.0)); }
