// Running sums along the middle axis of [outer, size, inner]. An invocation does one chunk.

#do parameters(
    tasks="u32", size="u32", inner="u32", chunks="u32", chunk_size="u32", exclusive="u32",
    reversed="u32",
)

{{ access.output(type) }}
{{ access.input(2, "input", type) }}
// The sum of everything before each chunk, [outer, chunks, inner]. Unread if there is only one.
{{ access.input(3, "carries", type) }}

fn run(group: u32, local: u32) {
    let task = global_index(group, local);
    if task >= p.tasks {
        return;
    }
    let column = task % p.inner;
    let first = task / p.inner % p.chunks * p.chunk_size;
    let outer = task / p.inner / p.chunks;

    // Kept apart, so that small terms are not each rounded to the size of a large carry.
    var sum = {{ type }}();
    var carry = {{ type }}();
    if p.chunks > 1u {
        carry = load_carries(task);
    }
    let count = min(p.chunk_size, p.size - first);
    for (var i = 0u; i < count; i++) {
        let position = first + select(i, count - 1u - i, p.reversed == 1u);
        let index = (outer * p.size + position) * p.inner + column;
        let before = sum;
        sum = add_{{ type }}(sum, load_input(index));
        store(index, add_{{ type }}(carry, select(sum, before, p.exclusive == 1u)));
    }
}
