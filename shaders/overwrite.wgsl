// A few maps that do not depend on each other, and write different elements. One that is
// `placed` stores an element in the row that its last input names.

#include "strided.wgsl"
// For each map: its first workgroup, its count, the end of its axes and the stride of its rows.
// Then where its views start.
#do parameters(maps=("vec4u", maps | length), starts=("vec4u", 2 * maps | length))
#set literal_count = maps | map(attribute="literals") | map("length") | sum
#do parameters(literals=("vec4u", literal_count)) if literal_count

#for type in output_types
{{ access.output(type, number=loop.index) }}
#endfor
#for type in buffer_types
#set number = output_types | length + loop.index
{{ access.input(number, "input%d" % loop.index0, type) }}
#endfor

#for output, inputs, input_types, instructions, literals, is_placed in maps
#set output_type = output_types[output]
#set suffix = loop.index if loop.index > 1 else ""
#set first_literal = maps[:loop.index0] | map(attribute="literals") | map("length") | sum
#include "evaluate.wgsl"

fn run_map{{ loop.index }}(group: u32, local: u32) {
    let own = p.maps[{{ loop.index0 }}];
    let position = global_index(group - own.x, local);
    if position >= own.y {
        return;
    }
    let first_axis = {{ "0u" if loop.first else "p.maps[%d].z" % (loop.index0 - 1) }};
    var at = locate_along(first_axis, own.z, position);
    at[0] += p.starts[{{ 2 * loop.index0 }}];
    at[1] += p.starts[{{ 2 * loop.index0 + 1 }}];
#for buffer in inputs
    let x{{ loop.index0 }} = load_input{{ buffer }}({{ access.word("at", loop.index + 1) }});
#endfor
    let row = {{ "u32(x%d)" % (input_types | length) if is_placed else "0u" }};
    let value = evaluate{{ suffix }}({% for _ in input_types %}x{{ loop.index0 }}, {% endfor %});
    store{{ output + 1 if output }}(at[0][1] + row * own.w, value);
}
#endfor

fn run(group: u32, local: u32) {
#for number in range(maps | length, 0, -1)
    if group >= p.maps[{{ number - 1 }}].x {
        run_map{{ number }}(group, local);
        return;
    }
#endfor
}
