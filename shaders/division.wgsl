// A GPU divides integers by a long chain of instructions, which a kernel's loads wait for.

// The quotient and the remainder.
fn divide(index: u32, divisor: u32) -> vec2u {
#if has_small_indices | default(false)
    // Below 2^20, the half keeps this more than the 4 ULP of its error from any whole number.
    let quotient = u32((f32(index) + 0.5) * (1.0 / f32(divisor)));
#else
    let quotient = index / divisor;
#endif
    return vec2u(quotient, index - quotient * divisor);
}
