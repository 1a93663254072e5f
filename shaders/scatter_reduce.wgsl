// Combines each element of the updates into the row that its index names, in whatever order the
// invocations run. Rows outside the bound part of the output are left to another dispatch.

#do parameters(count="u32", inner="u32", first_row="u32", rows="u32")

{{ access.declare(1, "output", "read_write", "atomic<u32>") }}
{{ access.input(2, "indices", "uint32") }}
{{ access.input(3, "updates", type) }}

fn run(group: u32, local: u32) {
    let index = global_index(group, local);
    if index >= p.count {
        return;
    }
    let row = load_indices(index / p.inner) - p.first_row;
    if row >= p.rows {
        return;
    }
    let at = in_output(row * p.inner + index % p.inner);
    let update = load_updates(index);
    var seen = atomicLoad(&output[at]);
    loop {
        let combined = {{ operation }}_{{ type }}(decode_{{ type }}(seen), update);
        let attempt = atomicCompareExchangeWeak(&output[at], seen, encode_{{ type }}(combined));
        if attempt.exchanged {
            return;
        }
        seen = attempt.old_value;
    }
}
