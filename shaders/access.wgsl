// Macros that declare a storage buffer together with the functions that read or write it.
// Indices count elements from the start of the view. A `wide` buffer moves four elements at a
// time, at indices that are multiples of four.
//
// A float32 buffer that is declared with `may_be_half` holds float16 if it is named in `halves`.

#macro word(words, number)
{{ words }}[{{ number // 4 }}][{{ number % 4 }}]
#- endmacro

#macro declare(number, name, access, element)
#do binding(number, name, access, "array<%s>" % element)
fn in_{{ name }}(index: u32) -> u32 {
    return {{ word("p.offsets", number) }} + index;
}
#endmacro

// A value of a compute type, from the first words of a vector.
#macro decode(type, words)
decode_{{ type }}({{ words }}.{{ "xy" if BYTES[type] == 8 else "x" }})
#- endmacro

// `load_NAME(index)`, and `load4_NAME(index, stride)`. Only 32-bit inputs can be wide.
#macro input(number, name, type, wide=false)
#do may_be_half(name) if type == "float32"
#set type = "float16" if name in halves else type
#set bytes = BYTES[type]
#set value = compute_type(type)
{{ declare(number, name, "read", "vec%du" % bytes if wide else "vec2u" if bytes == 8 else "u32") }}

#if not wide
fn load_{{ name }}(index: u32) -> {{ value }} {
    let at = in_{{ name }}(index);
#if bytes < 4
    return decode_{{ type }}({{ name }}[at / {{ 4 // bytes }}u] >> (at * {{ 8 * bytes }}u % 32u));
#else
    return decode_{{ type }}({{ name }}[at]);
#endif
}
#endif

fn load4_{{ name }}(index: u32, stride: u32) -> array<{{ value }}, 4> {
#if wide
    let bits = {{ name }}[in_{{ name }}(index) / 4u];
#endif
    return array<{{ value }}, 4>(
#for lane in range(4)
#if wide and name in halves
        unpacked_quad(bits)[{{ lane }}],
#elif wide and bytes == 2
        decode_{{ type }}(bits[{{ lane // 2 }}] >> {{ lane % 2 * 16 }}u),
#elif wide
        decode_{{ type }}(bits[{{ lane }}]),
#else
        load_{{ name }}(index + {{ lane }}u * stride),
#endif
#endfor
    );
}
#endmacro

// `store(index, value)`, or if wide `store4(index, values)`. 64-bit outputs cannot be wide.
// A kernel's further outputs cannot be wide either, and have their binding's number as a suffix.
#macro output(type, wide=false, number=1)
#set suffix = number if number > 1 else ""
#set name = "output" ~ suffix
#do may_be_half("output") if type == "float32" and wide
#set type = "float16" if name in halves else type
#set bytes = BYTES[type]
#set value = compute_type(type)
#if wide
{{ declare(1, "output", "read_write", {1: "u32", 2: "vec2u", 4: "vec4u"}[bytes]) }}

fn store4(index: u32, values: array<{{ value }}, 4>) {
    let bits = vec4u(
#for lane in range(4)
        encode_{{ type }}(values[{{ lane }}]),
#endfor
    );
#if bytes == 1
    output[in_output(index) / 4u] = bits.x | (bits.y << 8u) | (bits.z << 16u) | (bits.w << 24u);
#elif bytes == 2
    output[in_output(index) / 4u] = bits.xz | (bits.yw << vec2u(16u));
#else
    output[in_output(index) / 4u] = bits;
#endif
}
#elif bytes < 4
{{ declare(number, name, "read_write", "atomic<u32>") }}

// The rest of the word belongs to other invocations, or to other steps.
fn store{{ suffix }}(index: u32, value: {{ value }}) {
    let at = in_{{ name }}(index);
    let shift = at * {{ 8 * bytes }}u % 32u;
    atomicAnd(&{{ name }}[at / {{ 4 // bytes }}u], ~({{ 256 ** bytes - 1 }}u << shift));
    atomicOr(&{{ name }}[at / {{ 4 // bytes }}u], encode_{{ type }}(value) << shift);
}
#else
{{ declare(number, name, "read_write", "vec2u" if bytes == 8 else "u32") }}

fn store{{ suffix }}(index: u32, value: {{ value }}) {
    {{ name }}[in_{{ name }}(index)] = encode_{{ type }}(value);
}
#endif
#endmacro

// `quad_NAME(index, stride, count)`: four floats. Those past the first `count` are arbitrary.
#macro quad_input(number, name, wide)
#do may_be_half(name) if wide
{{ declare(number, name, "read", "vec2u" if name in halves else "vec4f" if wide else "f32") }}

fn quad_{{ name }}(index: u32, stride: u32, count: u32) -> vec4f {
#if name in halves
    return unpacked_quad({{ name }}[in_{{ name }}(index) / 4u]);
#elif wide
    return {{ name }}[in_{{ name }}(index) / 4u];
#else
    let at = in_{{ name }}(index) + min(vec4u(0u, 1u, 2u, 3u), vec4u(count - 1u)) * stride;
    return vec4f({{ name }}[at.x], {{ name }}[at.y], {{ name }}[at.z], {{ name }}[at.w]);
#endif
}
#endmacro

// `store_quad(index, count, values)`: the first `count` of four floats, or all four if wide.
// With a `range_binding`, the kernel also finds the range of what it stores.
#macro quad_output(wide)
#do may_be_half("output") if wide
#set element = "vec4h" if "output" in halves else "vec4f" if wide else "f32"
{{ declare(1, "output", "read_write", element) }}
#if range_binding is defined
#include "range.wgsl"
#endif

fn store_quad(index: u32, count: u32, values: vec4f) {
#if range_binding is defined
    include(first_of(values, count));
#endif
#if "output" in halves
#do enable("f16")
    output[in_output(index) / 4u] = vec4h(values);
#elif wide
    output[in_output(index) / 4u] = values;
#else
    for (var lane = 0u; lane < min(count, 4u); lane++) {
        output[in_output(index) + lane] = values[lane];
    }
#endif
}
#endmacro
