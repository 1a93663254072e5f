// B for matmul_matrices.wgsl, where it is an aligned float16 tensor whose rows are only copied.

#do parameters(b_strides="vec4u")
{{ access.declare(5, "b", "read", "vec4u") }}

#set fetches = range(tile.columns * tile.chunks // invocations)
const ROW_CHUNKS = COLUMNS / 8u;

var<private> b_start: u32;
var<private> next_b: array<vec4u, {{ fetches | length }}>;

fn b_row(local: u32, fetch: u32) -> u32 {
    return local / ROW_CHUNKS + fetch * (INVOCATIONS / ROW_CHUNKS);
}

fn start_b(local: u32, batch: vec2u, first_column: u32) {
    let column = min(first_column + local % ROW_CHUNKS * 8u, p.columns - 8u);
    b_start = in_b(row_start(p.b_strides, batch, 0u) + column);
}

fn fetch_b(local: u32, first: u32, end: u32) {
#for i in fetches
    next_b[{{ i }}] = vec4u();
    if first + b_row(local, {{ i }}u) < end {
        next_b[{{ i }}] = b[(b_start + (first + b_row(local, {{ i }}u)) * p.b_strides.z) / 8u];
    }
#endfor
}

fn put_b(local: u32, first: u32) {
#for i in fetches
    put(B_START + b_row(local, {{ i }}u) * (ROW_CHUNKS + 1u) + local % ROW_CHUNKS, next_b[{{ i }}]);
#endfor
}

fn b_matrix(k: u32, column: u32) -> Right {
    let at = B_START + k * (ROW_CHUNKS + 1u) + column / 8u;
    return subgroupMatrixLoad<Right, row_major>(&staged, at, ROW_CHUNKS + 1u);
}
