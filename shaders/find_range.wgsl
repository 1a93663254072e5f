// The range of a tensor, where the kernel that wrote it could not find that as it went.

#set range_binding = 1
#include "range.wgsl"
#do parameters(size="u32")

{{ access.quad_input(2, "input", wide) }}

fn run(group: u32, local: u32) {
    let last = (p.size - 1u) & ~3u;
#for i in range(quads)
    let at{{ i }} = min(4u * global_index({{ quads }}u * group + {{ i }}u, local), last);
    include(quad_input(at{{ i }}, 1u, p.size - at{{ i }}));
#endfor
}
