// The rows of an embedding, which are the columns of a product's weights. An invocation decodes
// four elements. Columns outside the bound part of the table are left to another dispatch.

#set run = 4
#set decodes_exactly = true
#include "weights.wgsl"
#do parameters(count="u32", inner="u32", first_column="u32", columns="u32")

{{ access.quad_output(wide) }}
{{ access.input(2, "indices", "uint32") }}

fn run(group: u32, local: u32) {
    let quads = (p.inner + 3u) / 4u;
    let row = global_index(group, local) / quads;
    let k = global_index(group, local) % quads * 4u;
    if row >= p.count {
        return;
    }
    let column = load_indices(row) - p.first_column;
    if column < p.columns {
        let weights = fetch_weights(strip_of(vec2u(), column & ~3u, p.columns), k, p.inner);
        let rows = unscaled_rows(weights, k);
        let values = vec4f({% for i in range(4) %}rows[{{ i }}][column % 4u], {% endfor %});
        store_quad(row * p.inner + k, p.inner - k, values * scales_of(weights)[column % 4u]);
    }
}
