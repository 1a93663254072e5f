// An element-wise expression over strided views. If `wide`, an invocation does four elements.

#include "strided.wgsl"

{{ access.output(output_type, wide) }}
#for type, is_wide in inputs
{{ access.input(loop.index0 + 2, "input%d" % loop.index0, type, is_wide) }}
#endfor

#set suffix, input_types = "", inputs | map("first") | list
#include "evaluate.wgsl"

fn run(group: u32, local: u32) {
    if global_index(group, local) >= p.count {
        return;
    }
    let at = locate(global_index(group, local));
#set numbers = range(inputs | length)
#if wide
#for i in numbers
    let stride{{ i }} = {{ access.word("p.lane_strides", i + 2) }};
    let x{{ i }} = load4_input{{ i }}({{ access.word("at", i + 2) }}, stride{{ i }});
#endfor
    store4(at[0][1], array(
#for lane in range(4)
        evaluate({% for i in numbers %}x{{ i }}[{{ lane }}], {% endfor %}),
#endfor
    ));
#else
#for i in numbers
    let x{{ i }} = load_input{{ i }}({{ access.word("at", i + 2) }});
#endfor
    store(at[0][1], evaluate({% for i in numbers %}x{{ i }}, {% endfor %}));
#endif
}
