// IEEE arithmetic, which drivers do not promise: each operation rounds once, and NaN survives.

fn add_float32(a: f32, b: f32) -> f32 { return opaque(a + opaque(b)); }
fn sub_float32(a: f32, b: f32) -> f32 { return opaque(a - opaque(b)); }
fn mul_float32(a: f32, b: f32) -> f32 { return opaque(a * b); }
fn neg_float32(x: f32) -> f32 { return float_from_bits(bitcast<u32>(x) ^ SIGN); }
fn abs_float32(x: f32) -> f32 { return bitcast<f32>(magnitude_bits(x)); }
fn floor_float32(x: f32) -> f32 { return floor(x); }
fn ceil_float32(x: f32) -> f32 { return ceil(x); }
fn round_even_float32(x: f32) -> f32 { return round(x); }

fn are_ordered(a: f32, b: f32) -> bool {
    return max(magnitude_bits(a), magnitude_bits(b)) <= INFINITY;
}

fn eq_float32(a: f32, b: f32) -> u32 { return u32(are_ordered(a, b) & (a == b)); }
fn ne_float32(a: f32, b: f32) -> u32 { return 1u - eq_float32(a, b); }
fn lt_float32(a: f32, b: f32) -> u32 { return u32(are_ordered(a, b) & (a < b)); }
fn le_float32(a: f32, b: f32) -> u32 { return u32(are_ordered(a, b) & (a <= b)); }

fn min_float32(a: f32, b: f32) -> f32 {
    return select(float_from_bits(NAN), min(a, b), are_ordered(a, b));
}

fn max_float32(a: f32, b: f32) -> f32 {
    return select(float_from_bits(NAN), max(a, b), are_ordered(a, b));
}

// With zeros in the place of the others.
fn first_of(x: vec4f, count: u32) -> vec4f {
    return select(vec4f(), x, vec4u(0u, 1u, 2u, 3u) < vec4u(count));
}

// May drop a NaN.
fn largest_of(x: vec4f) -> f32 {
    return max(max(x.x, x.y), max(x.z, x.w));
}

fn flip_sign(x: f32, sign: u32) -> f32 {
    return bitcast<f32>(bitcast<u32>(x) ^ sign);
}

fn is_finite_nonzero(x: f32) -> bool {
    return magnitude_bits(x) - 1u < INFINITY - 1u;
}

// |x| = mantissa * 2^exponent, with the mantissa in [1, 2).
struct Parts {
    mantissa: f32,
    exponent: i32,
}

fn parts_of(x: f32) -> Parts {
    let subnormal = magnitude_bits(x) < 0x800000u;
    let bits = select(magnitude_bits(x), bitcast<u32>(f32(magnitude_bits(x))), subnormal);
    let exponent = i32(bits >> 23u) - select(127, 127 + 149, subnormal);
    return Parts(bitcast<f32>((bits & 0x7fffffu) | 0x3f800000u), exponent);
}

// For exponents from -126 to 127.
fn power_of_two(exponent: i32) -> f32 {
    return bitcast<f32>(u32(exponent + 127) << 23u);
}

// x * 2^exponent, in two steps so that it overflows and underflows where it should.
fn scaled(x: f32, exponent: i32) -> f32 {
    let total = clamp(exponent, -252, 254);
    let half = total >> 1u;
    return opaque(opaque(x * power_of_two(half)) * power_of_two(total - half));
}

// a - x * y with the product unrounded, for `a` close to it. `fma` need not be fused, so this
// multiplies 12-bit halves, whose products are exact.
fn remainder(a: f32, x: f32, y: f32) -> f32 {
    let high = bitcast<vec2f>(bitcast<vec2u>(vec2f(x, y)) & vec2u(0xfffff000u));
    let low = vec2f(opaque(x - high.x), opaque(y - high.y));
    var left = opaque(opaque(a) - high.x * high.y);
    left = opaque(left - high.x * low.y);
    left = opaque(left - low.x * high.y);
    return opaque(left - low.x * low.y);
}

// Hardware division and square root are a few ULP out. One Newton step mends that.
fn div_float32(a: f32, b: f32) -> f32 {
    let top = parts_of(a);
    let bottom = parts_of(b);
    var quotient = opaque(top.mantissa / bottom.mantissa);
    quotient += remainder(top.mantissa, quotient, bottom.mantissa) / bottom.mantissa;
    quotient = scaled(opaque(quotient), top.exponent - bottom.exponent);
    quotient = flip_sign(quotient, sign_bit(a) ^ sign_bit(b));
    return select(opaque(a / opaque(b)), quotient, is_finite_nonzero(a) & is_finite_nonzero(b));
}

fn sqrt_float32(x: f32) -> f32 {
    let parts = parts_of(x);
    let square = parts.mantissa * f32(1 + (parts.exponent & 1));
    var root = opaque(sqrt(square));
    root = opaque(root + 0.5 * remainder(square, root, root) / root);
    root = select(x, root * power_of_two(parts.exponent >> 1u), is_finite_nonzero(x));
    return select(root, float_from_bits(NAN), bitcast<u32>(x) > SIGN);
}
