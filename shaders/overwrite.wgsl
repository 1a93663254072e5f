// Copies each update to the row that its index names. No two name the same element.

#include "strided.wgsl"

{{ access.output(type) }}
{{ access.input(2, "updates", type) }}
{{ access.input(3, "indices", "uint32") }}

fn run(group: u32, local: u32) {
    if global_index(group, local) >= p.count {
        return;
    }
    let at = locate(global_index(group, local))[0];
    store(at[1] + load_indices(at[3]) * p.row_stride, load_updates(at[2]));
}
