// The entry point, which calls the kernel's `run`, and the basics. Every kernel has the uniform
// `p`, with the members that it states and `offsets`: how far into each binding its view starts.

alias float32 = f32;
alias int32 = i32;
alias uint32 = u32;
alias int64 = vec2u;  // the low word, then the high
alias uint64 = vec2u;

// One word for each of bindings 0 to 7.
alias PerBinding = array<vec4u, 2>;

const INVOCATIONS = {{ WORKGROUP_SIZE }}u;  // of a workgroup, unless the kernel declares its own

// Workgroups are numbered in one sequence, laid out in rows because a dimension holds only 65,535.
// The built-ins are not members of one struct, or Tint would take none of them to be uniform.
@compute @workgroup_size(INVOCATIONS) fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) grid: vec3u,
    @builtin(local_invocation_index) local: u32,
) {
    run(id.y * grid.x + id.x, local);
    after_run(local);
}

fn after_run(local: u32) {}  // unless the kernel declares its own

fn global_index(group: u32, local: u32) -> u32 {
    return group * INVOCATIONS + local;
}

// In a view of [batch, batch, rows, columns].
fn row_start(strides: vec4u, batch: vec2u, row: u32) -> u32 {
    return batch.x * strides.x + batch.y * strides.y + row * strides.z;
}

// The offset of binding 0. Mesa recompiles a shader with the values of the uniforms that it uses
// most, but not with those at a computed index.
fn hidden_zero() -> u32 {
    return p.offsets[p.offsets[0].x].x;
}

// Shader compilers assume that floats are finite and that arithmetic is exact. Adding a zero that
// they cannot see stops them rewriting across this point.
fn float_from_bits(bits: u32) -> f32 {
    return bitcast<f32>(bits + hidden_zero());
}

fn opaque(x: f32) -> f32 {
    return float_from_bits(bitcast<u32>(x));
}

fn opaque_quad(x: vec4f) -> vec4f {
    return bitcast<vec4f>(bitcast<vec4u>(x) + hidden_zero());
}

const LARGEST = 0x1.fffffep127f;
const SIGN = 0x80000000u;
const INFINITY = 0x7f800000u;
const NAN = 0x7fc00000u;

fn magnitude_bits(x: f32) -> u32 {
    return bitcast<u32>(x) & ~SIGN;
}

fn sign_bit(x: f32) -> u32 {
    return bitcast<u32>(x) & SIGN;
}

fn is_nan(x: f32) -> bool {
    return magnitude_bits(x) > INFINITY;
}

fn is_finite(x: f32) -> bool {
    return magnitude_bits(x) < INFINITY;
}
