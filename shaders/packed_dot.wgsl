// Takes the place of the built-in function, in a browser that lacks it.
fn dot4I8Packed(a: u32, b: u32) -> i32 {
    let shifts = vec4u(24u, 16u, 8u, 0u);
    let a_bytes = bitcast<vec4i>(vec4u(a) << shifts) >> vec4u(24u);
    let b_bytes = bitcast<vec4i>(vec4u(b) << shifts) >> vec4u(24u);
    return dot(a_bytes, b_bytes);
}
