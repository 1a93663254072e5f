// Sine, cosine and tangent, accurate at any magnitude.

// The binary digits of 2 / pi, after one word for its integer part.
const TWO_OVER_PI = array(
    0x00000000u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u,
    0xf534ddc0u, 0xdb629599u, 0x3c439041u, 0xfe5163abu,
);

// |x| = quadrant * pi / 2 + angle, modulo whole turns, with the angle within pi / 4 of zero.
struct Reduced {
    angle: f32,
    quadrant: u32,
}

fn digits_from(position: u32) -> u32 {
    var digits = TWO_OVER_PI;
    let word = position / 32u;
    return shift_left64(vec2u(digits[word + 1u], digits[word]), position % 32u).y;
}

fn reduce_angle(x: f32) -> Reduced {
    if abs(x) <= 0.785398163 || !is_finite(x) {
        return Reduced(select(float_from_bits(NAN), abs(x), is_finite(x)), 0u);
    }
    // Multiply by 2 / pi in fixed point, 62 bits after the point. Earlier digits than these
    // only add whole turns.
    let mantissa = (bitcast<u32>(x) & 0x7fffffu) | 0x800000u;
    let first = (magnitude_bits(x) >> 23u) - 120u;
    let ends = vec2u(
        full_product(mantissa, digits_from(first + 64u)).y,
        mantissa * digits_from(first),
    );
    let quarters = add_uint64(ends, full_product(mantissa, digits_from(first + 32u)));
    let quadrant = (quarters.y + (1u << 29u)) >> 30u;
    let fraction = int64_to_float32(quarters - vec2u(0u, quadrant << 30u));
    return Reduced(opaque(fraction * (1.57079633 * 0x1p-62)), quadrant);
}

// sin(angle + quadrant * pi / 2)
fn sine(angle: f32, quadrant: u32) -> f32 {
    let z = angle * angle;
    let odd = ((2.72477564e-6 * z - 1.98400696e-4) * z + 8.33333191e-3) * z - 0.166666672;
    let even = ((2.45458632e-5 * z - 1.3888292e-3) * z + 4.16666642e-2) * z - 0.5;
    let value = select(angle + opaque(angle * z * odd), 1.0 + z * even, (quadrant & 1u) == 1u);
    return flip_sign(value, (quadrant << 30u) & SIGN);
}

fn sin_float32(x: f32) -> f32 {
    let reduced = reduce_angle(x);
    return flip_sign(sine(reduced.angle, reduced.quadrant), sign_bit(x));
}

fn cos_float32(x: f32) -> f32 {
    let reduced = reduce_angle(x);
    return sine(reduced.angle, reduced.quadrant + 1u);
}

fn tan_float32(x: f32) -> f32 {
    return div_float32(sin_float32(x), cos_float32(x));
}
