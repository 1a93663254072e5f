// An element-wise expression over strided views. If `wide`, an invocation does four elements.

#include "strided.wgsl"

{{ access.output(output_type, wide) }}
#for type, is_wide in inputs
{{ access.input(loop.index0 + 2, "input%d" % loop.index0, type, is_wide) }}
#endfor

fn evaluate(
#for type, _ in inputs
    x{{ loop.index0 }}: {{ compute_type(type) }},
#endfor
) -> {{ compute_type(output_type) }} {
#for op, type, arguments, value in instructions
#set result = "let v%d" % loop.index0
#set from_type = instructions[arguments[0]].data_type if arguments
#if op == "load"
    {{ result }} = x{{ value }};
#elif op == "literal"
#set words = "p.literals[hidden_zero() + %du]" % literals.index(loop.index0)
    {{ result }} = {{ access.decode(type, words) }};
#elif op == "select"
    {{ result }} = select(v{{ arguments[2] }}, v{{ arguments[1] }}, v{{ arguments[0] }} != 0u);
#elif op == "narrow"
    {{ result }} = decode_{{ value }}(encode_{{ value }}(v{{ arguments[0] }}));
#elif op == "quantize"
#set x, scale, zero_point = arguments
    {{ result }} =
        saturate_{{ value }}(rounded_quotient(v{{ x }}, v{{ scale }}) + f32(v{{ zero_point }}));
#elif op == "cast"
    {{ result }} = {{ from_type }}_to_{{ type }}(v{{ arguments[0] }});
#else
    {{ result }} = {{ op }}_{{ from_type }}(v{{ arguments | join(", v") }});
#endif
#endfor
    return v{{ instructions | length - 1 }};
}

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
