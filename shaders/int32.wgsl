// 32-bit integer arithmetic. It wraps, and never traps.

#for type in ["int32", "uint32"]
#set operands = "a: %s, b: %s" % (type, type)
#for name, operator in [("add", "+"), ("sub", "-"), ("mul", "*")]
fn {{ name }}_{{ type }}({{ operands }}) -> {{ type }} { return a {{ operator }} b; }
#endfor
#for name, operator in [("eq", "=="), ("ne", "!="), ("lt", "<"), ("le", "<=")]
fn {{ name }}_{{ type }}({{ operands }}) -> u32 { return u32(a {{ operator }} b); }
#endfor
fn min_{{ type }}({{ operands }}) -> {{ type }} { return min(a, b); }
fn max_{{ type }}({{ operands }}) -> {{ type }} { return max(a, b); }
fn div_{{ type }}({{ operands }}) -> {{ type }} { return select(a / b, 0, b == 0); }
// Hidden from the driver: under Dawn, NVIDIA's drops an `abs` that a `max` and a `min` follow.
fn neg_{{ type }}(x: {{ type }}) -> {{ type }} { return (0 - x) ^ {{ type }}(hidden_zero()); }
fn abs_{{ type }}(x: {{ type }}) -> {{ type }} { return abs(x) ^ {{ type }}(hidden_zero()); }
#endfor

fn pow_uint32(base: u32, power: u32) -> u32 {
    var result = 1u;
    var square = base;
    for (var left = power; left != 0u; left >>= 1u) {
        result *= select(1u, square, (left & 1u) == 1u);
        square *= square;
    }
    return result;
}

fn pow_int32(base: i32, power: i32) -> i32 {
    let wrapped = bitcast<i32>(pow_uint32(bitcast<u32>(base), bitcast<u32>(power)));
    return select(wrapped, 0, power < 0 && base != 1 && base != -1);
}
