// The second half of a scatter: each element comes from the update that claimed it, if any did.

#include "strided.wgsl"

{{ access.output(type) }}
{{ access.input(2, "base", type) }}
{{ access.input(3, "claims", "uint32") }}
{{ access.input(4, "updates", type) }}

fn run(group: u32, local: u32) {
    if global_index(group, local) >= p.count {
        return;
    }
    let at = locate(global_index(group, local));
    let claim = load_claims(at[0][3]);
    if claim == 0u {
        store(at[0][1], load_base(at[0][2]));
    } else {
        store(at[0][1], load_updates(at[1][0] + (claim - 1u) * p.row_stride));
    }
}
