// A map's expression, as a function of one element of each input.

fn evaluate{{ suffix }}(
#for type in input_types
    x{{ loop.index0 }}: {{ compute_type(type) }},
#endfor
) -> {{ compute_type(output_type) }} {
#for op, type, arguments, value in instructions
#set result = "let v%d" % loop.index0
#set from_type = instructions[arguments[0]].data_type if arguments
#if op == "load"
    {{ result }} = x{{ value }};
#elif op == "literal"
#set words = "p.literals[hidden_zero() + %du]" % (first_literal | default(0) + literals.index(loop.index0))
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
