// 64-bit integer arithmetic on pairs of words.

const ZERO64 = vec2u(0u, 0u);
const ONE64 = vec2u(1u, 0u);

fn is_negative64(x: int64) -> bool {
    return x.y >= SIGN;
}

// For shifts from 0 to 63.
fn shift_left64(x: uint64, shift: u32) -> uint64 {
    let within = shift % 32u;
    let high = (x.y << within) | ((x.x >> 1u) >> (31u - within));
    return select(vec2u(x.x << within, high), vec2u(0u, x.x << within), shift >= 32u);
}

fn full_product(a: u32, b: u32) -> uint64 {
    let low = vec2u(a, b) & vec2u(0xffffu);
    let high = vec2u(a, b) >> vec2u(16u);
    let first = high.x * low.y + ((low.x * low.y) >> 16u);
    let second = low.x * high.y + (first & 0xffffu);
    return vec2u(a * b, high.x * high.y + (first >> 16u) + (second >> 16u));
}

fn lt_uint64(a: uint64, b: uint64) -> u32 { return u32(select(a.y < b.y, a.x < b.x, a.y == b.y)); }
fn lt_int64(a: int64, b: int64) -> u32 {
    return lt_uint64(a ^ vec2u(0u, SIGN), b ^ vec2u(0u, SIGN));
}

#for type in ["int64", "uint64"]
#set operands = "a: %s, b: %s" % (type, type)
fn eq_{{ type }}({{ operands }}) -> u32 { return u32(all(a == b)); }
fn ne_{{ type }}({{ operands }}) -> u32 { return u32(any(a != b)); }
fn le_{{ type }}({{ operands }}) -> u32 { return 1u - lt_{{ type }}(b, a); }
fn min_{{ type }}({{ operands }}) -> {{ type }} { return select(b, a, lt_{{ type }}(a, b) == 1u); }
fn max_{{ type }}({{ operands }}) -> {{ type }} { return select(a, b, lt_{{ type }}(a, b) == 1u); }
fn neg_{{ type }}(x: {{ type }}) -> {{ type }} { return sub_{{ type }}(ZERO64, x); }

fn add_{{ type }}({{ operands }}) -> {{ type }} {
    return a + b + vec2u(0u, u32(a.x + b.x < a.x));
}

fn sub_{{ type }}({{ operands }}) -> {{ type }} {
    return a - b - vec2u(0u, u32(a.x < b.x));
}

fn mul_{{ type }}({{ operands }}) -> {{ type }} {
    return full_product(a.x, b.x) + vec2u(0u, a.x * b.y + a.y * b.x);
}
#endfor

fn abs_uint64(x: uint64) -> uint64 { return x; }
fn abs_int64(x: int64) -> int64 { return select(x, neg_int64(x), is_negative64(x)); }

fn div_uint64(a: uint64, b: uint64) -> uint64 {
    if all(b == ZERO64) {
        return ZERO64;
    }
    if (a.y | b.y) == 0u {
        return vec2u(a.x / b.x, 0u);
    }
    // Long division. The quotient's bits enter `shifting` as the dividend's leave it.
    var shifting = a;
    var left = ZERO64;
    for (var bit = 0u; bit < 64u; bit++) {
        left = shift_left64(left, 1u) | vec2u(shifting.y >> 31u, 0u);
        let fits = le_uint64(b, left);
        left = sub_uint64(left, b * fits);
        shifting = shift_left64(shifting, 1u) | vec2u(fits, 0u);
    }
    return shifting;
}

fn div_int64(a: int64, b: int64) -> int64 {
    let quotient = div_uint64(abs_int64(a), abs_int64(b));
    return select(quotient, neg_int64(quotient), is_negative64(a ^ b));
}

fn pow_uint64(base: uint64, power: uint64) -> uint64 {
    var result = ONE64;
    var square = base;
    var left = power;
    while any(left != ZERO64) {
        result = mul_uint64(result, select(ONE64, square, (left.x & 1u) == 1u));
        square = mul_uint64(square, square);
        left = (left >> vec2u(1u)) | vec2u(left.y << 31u, 0u);
    }
    return result;
}

fn pow_int64(base: int64, power: int64) -> int64 {
    let is_fraction = is_negative64(power) && any(abs_int64(base) != ONE64);
    return select(pow_uint64(base, power), ZERO64, is_fraction);
}
