// The exponential and the functions built on it. The built-in ones are tens of ULP out.
// Polynomials are least-squares fits of relative error, evaluated by Horner's rule.

// ln 2 in two parts. The first is short, so its product with an exponent is exact.
const LN2_HIGH = 0.693359375f;
const LN2_LOW = -2.12194440e-4f;

// e^x = 2^exponent * (1 + excess)
struct Exponential {
    excess: f32,
    exponent: i32,
}

// Of x + correction, where the correction carries bits that x has no room for.
fn exponential(x: f32, correction: f32) -> Exponential {
    let bounded = clamp(x, -150.0, 150.0);
    let exponent = round(bounded * 1.44269504);
    let r = opaque(opaque(bounded - exponent * LN2_HIGH) + opaque(correction - exponent * LN2_LOW));
    var sum = 1.98571477e-4f;
    sum = sum * r + 1.39346148e-3;
    sum = sum * r + 8.33336543e-3;
    sum = sum * r + 4.16664556e-2;
    sum = sum * r + 0.166666672;
    sum = sum * r + 0.5;
    return Exponential(opaque(r + r * r * sum), i32(exponent));
}

fn corrected_exp(x: f32, correction: f32) -> f32 {
    let e = exponential(x, correction);
    return scaled(opaque(1.0 + e.excess), e.exponent);
}

fn exp_float32(x: f32) -> f32 {
    return select(corrected_exp(x, 0.0), x, is_nan(x));
}

fn exp_quad(x: vec4f) -> vec4f {
    return vec4f(exp_float32(x.x), exp_float32(x.y), exp_float32(x.z), exp_float32(x.w));
}

fn expm1_float32(x: f32) -> f32 {
    let e = exponential(clamp(x, -20.0, 20.0), 0.0);
    let power = power_of_two(e.exponent);
    let near_zero = opaque(power * e.excess + opaque(power - 1.0));
    return select(near_zero, exp_float32(x), is_nan(x) | (x > 20.0));
}

fn tanh_float32(x: f32) -> f32 {
    let e = expm1_float32(2.0 * min(abs(x), 10.0));
    return select(flip_sign(div_float32(e, e + 2.0), sign_bit(x)), x, is_nan(x));
}

fn sigmoid_float32(x: f32) -> f32 {
    let e = corrected_exp(-abs(x), 0.0);
    return select(div_float32(select(1.0, e, x < 0.0), 1.0 + e), x, is_nan(x));
}

// See `sixteen_tails`.
fn tail_factor(x: f32) -> f32 {
    let t = 1.0 / (1.0 + 0.25 * x);
    let u = t - 0.625;
    var sum = 2.56158318e-2f;
    sum = sum * u - 2.40934622e-2;
    sum = sum * u - 9.10281092e-2;
    sum = sum * u + 2.82399007e-3;
    sum = sum * u + 0.262782723;
    sum = sum * u + 0.500680327;
    sum = sum * u + 0.550623298;
    sum = sum * u + 0.420168459;
    sum = sum * u + 0.233653024;
    return sum * t;
}

// Sixteen times the area under the standard normal curve beyond x >= 0, as e^(-x^2 / 2) times a
// polynomial in 1 / (1 + x / 4). The area itself would be subnormal before GELU is.
fn sixteen_tails(x: f32) -> f32 {
    let bounded = min(x, 15.0);
    // x^2 = high^2 + (x - high)(x + high), and the first of those is exact.
    let high = bitcast<f32>(bitcast<u32>(bounded) & 0xfffff000u);
    let correction = -0.5 * opaque(bounded - high) * (bounded + high);
    let e = exponential(opaque(-0.5 * high * high), correction);
    let factor = tail_factor(bounded);
    return scaled(opaque(factor + factor * e.excess), e.exponent + 4);
}

fn gelu_float32(x: f32) -> f32 {
    let tails = sixteen_tails(abs(x));
    return opaque(select(x * opaque(1.0 - tails * 0.0625), opaque(x * tails) * 0.0625, x < 0.0));
}

// As accurate as a float16 result needs.
fn gelu_float16(x: f32) -> f32 {
    let bounded = min(abs(x), 12.0);
    let tail = tail_factor(bounded) * exp(-0.5 * bounded * bounded);
    return x * select(1.0 - tail, tail, x < 0.0);
}

fn erf_float32(x: f32) -> f32 {
    let z = x * x;
    var sum = 7.84725926e-5f;
    sum = sum * z - 8.00818903e-4;
    sum = sum * z + 5.18809911e-3;
    sum = sum * z - 2.68536918e-2;
    sum = sum * z + 0.112835824;
    sum = sum * z - 0.37612626;
    sum = sum * z + 1.12837911;
    let far = flip_sign(1.0 - 0.125 * sixteen_tails(abs(x) * 1.41421356), sign_bit(x));
    return opaque(select(far, x * sum, is_nan(x) | (z < 1.0)));
}
