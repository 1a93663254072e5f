// Logarithms, and powers by way of them.

// a + b and its rounding error, where `a` is zero or the larger in magnitude.
fn exact_sum(a: f32, b: f32) -> vec2f {
    let sum = opaque(a + b);
    return vec2f(sum, opaque(b - opaque(sum - a)));
}

// ln |x| as a sum of two floats, good to about 29 bits, for finite x other than zero.
fn long_log(x: f32) -> vec2f {
    let parts = parts_of(x);
    let halve = parts.mantissa > 1.41421356;
    let exponent = f32(parts.exponent + i32(halve));
    // ln(1 + f) = 2 atanh(s), where s = f / (2 + f).
    let f = opaque(parts.mantissa * select(1.0, 0.5, halve) - 1.0);
    let s = opaque(f / (2.0 + f));
    let s_error = remainder(f - 2.0 * s, s, f) / (2.0 + f);
    let z = s * s;
    let series = 2.0 / 3.0 + z * (2.0 / 5.0 + z * (2.0 / 7.0 + z * (2.0 / 9.0 + z * 2.0 / 11.0)));
    let rest = opaque(s * z * series + opaque(2.0 * s_error * (1.0 + z) + exponent * LN2_LOW));
    let leading = exact_sum(opaque(exponent * LN2_HIGH), opaque(2.0 * s));
    return exact_sum(leading.x, opaque(leading.y + rest));
}

// `ordinary` where x is positive and finite, else what the logarithm is there.
fn log_or_limit(x: f32, ordinary: f32) -> f32 {
    var result = select(x, ordinary, is_finite(x));
    result = select(result, float_from_bits(NAN), sign_bit(x) != 0u);
    return select(result, float_from_bits(SIGN | INFINITY), magnitude_bits(x) == 0u);
}

fn log_float32(x: f32) -> f32 {
    return log_or_limit(x, long_log(x).x);
}

fn log1p_float32(x: f32) -> f32 {
    let sum = opaque(1.0 + x);
    let lost = opaque(x - opaque(sum - 1.0));
    let log = long_log(sum);
    let ordinary = select(opaque(log.x + opaque(log.y + lost / sum)), x, abs(x) < 0x1p-24f);
    return log_or_limit(sum, ordinary);
}

fn pow_float32(x: f32, y: f32) -> f32 {
    let log = long_log(x);
    let product = opaque(y * log_or_limit(abs_float32(x), log.x));
    let correction = opaque(y * log.y) - remainder(product, y, log.x);
    let in_range = magnitude_bits(product) < bitcast<u32>(150.0f);
    var result = corrected_exp(product, select(0.0, correction, in_range));
    result = select(result, 1.0, magnitude_bits(x) == bitcast<u32>(1.0f));

    let is_whole = floor(y) == y;
    let is_odd = is_whole & (floor(0.5 * y) != 0.5 * y);
    result = flip_sign(result, select(0u, sign_bit(x), is_odd));
    let is_complex = !is_whole & (sign_bit(x) != 0u) & is_finite_nonzero(x);
    result = select(result, float_from_bits(NAN), is_complex | !are_ordered(x, y));
    // Squares are common, and can be exact.
    result = select(result, opaque(x * x), bitcast<u32>(y) == bitcast<u32>(2.0f));
    let is_one = (magnitude_bits(y) == 0u) | (bitcast<u32>(x) == bitcast<u32>(1.0f));
    return select(result, 1.0, is_one);
}
