// The second half of a scatter: each element comes from the update that claimed it, if any did.

#import "access.wgsl" as access
#include "common.wgsl"
#include "strided.wgsl"
#include "encodings.wgsl"

{{ access.output(type) }}
{{ access.input(2, "base", type) }}
{{ access.input(3, "claims", "uint32") }}
{{ access.input(4, "updates", type) }}

@compute @workgroup_size({{ WORKGROUP_SIZE }})
fn main(id: Invocation) {
    if global_index(id) >= p.count {
        return;
    }
    let at = locate(global_index(id));
    let claim = load_claims(at[0][3]);
    if claim == 0u {
        store(at[0][1], load_base(at[0][2]));
    } else {
        store(at[0][1], load_updates(at[1][0] + (claim - 1u) * p.row_stride));
    }
}
