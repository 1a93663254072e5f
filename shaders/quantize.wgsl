// Quantizes the input of an integer product ahead of it, four elements to an invocation.

#include "quantization.wgsl"
#do parameters(quads="u32")

{{ access.declare(1, "output", "read_write", "u32") }}
{{ access.declare(2, "input", "read", "vec4f") }}

fn run(group: u32, local: u32) {
    let quad = global_index(group, local);
    if quad < p.quads {
        read_quantization();
        output[in_output(4u * quad) / 4u] =
            codes_of(input[in_input(4u * quad) / 4u]){{ " ^ BYTE_SIGNS" if coding.data_type == "uint8" }};
    }
}
