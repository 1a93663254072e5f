// Pads the channels of each pixel with zeros to whole quads, one quad to an invocation.

#do parameters(quads="u32", channels="u32")

{{ access.quad_output(true) }}
{{ access.input(2, "input", "float32") }}

fn run(group: u32, local: u32) {
    let quad = global_index(group, local);
    if quad >= p.quads {
        return;
    }
    let pixel_quads = (p.channels + 3u) / 4u;
    let first = quad % pixel_quads * 4u;
    let channels = min(first + vec4u(0u, 1u, 2u, 3u), vec4u(p.channels - 1u));
    let at = quad / pixel_quads * p.channels + channels;
    let values = vec4f(load_input(at.x), load_input(at.y), load_input(at.z), load_input(at.w));
    store_quad(4u * quad, 4u, first_of(values, p.channels - first));
}
