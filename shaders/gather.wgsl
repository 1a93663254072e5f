// Copies the rows that the indices name. Those outside the bound part of the table are left to
// another dispatch.

#include "strided.wgsl"

{{ access.output(type, wide) }}
{{ access.input(2, "table", type, wide and BYTES[type] == 4) }}
{{ access.input(3, "indices", "uint32") }}

fn run(group: u32, local: u32) {
    if global_index(group, local) >= p.count {
        return;
    }
    let at = locate(global_index(group, local))[0];
    let row = load_indices(at[3]) - p.first_row;
    if row < p.rows {
#if wide
        store4(at[1], load4_table(at[2] + row * p.row_stride, 1u));
#else
        store(at[1], load_table(at[2] + row * p.row_stride));
#endif
    }
}
