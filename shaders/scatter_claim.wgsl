// The first half of a scatter. Each update claims its target with its own row number plus one,
// and the highest claim stands, whatever order the invocations run in.

#include "strided.wgsl"

{{ access.declare(1, "output", "read_write", "atomic<u32>") }}
{{ access.input(2, "indices", "uint32") }}

fn run(group: u32, local: u32) {
    if global_index(group, local) >= p.count {
        return;
    }
    // The third view has no buffer: its index is the update's row number.
    let at = locate(global_index(group, local))[0];
    let row = load_indices(at[2]);
    if row < p.rows {
        atomicMax(&output[in_output(at[1] + row * p.row_stride)], at[3] + 1u);
    }
}
