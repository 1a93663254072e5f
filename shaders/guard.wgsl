// Sets the guard bytes on both sides of a tensor, or checks that they are still as they were set.

#do parameters(tensor_bytes="u32", culprit="u32")

{{ access.declare(1, "output", "read_write", "u32") }}
#if checks
{{ access.declare(2, "guarded", "read", "u32") }}
#endif

const INVOCATIONS = 1u;
const WORDS = {{ guard_bytes // 4 }}u;
const PATTERN = 0x7fe5a5c3u;  // a NaN, so that a kernel which reads it shows that too

fn run(group: u32, local: u32) {
    var changes = 0u;
    for (var word = 0u; word < WORDS; word++) {
        let after = WORDS + p.tensor_bytes / 4u + word;
#if checks
        // The first word after the tensor may hold its last bytes.
        let tensor_bits = select(0u, p.tensor_bytes % 4u * 8u, word == 0u);
        changes |= (guarded[word] ^ PATTERN) | ((guarded[after] ^ PATTERN) >> tensor_bits);
#else
        output[word] = PATTERN;
        output[after] = PATTERN;
#endif
    }
#if checks
    output[in_output(0u)] = select(0u, p.culprit, changes != 0u);
#endif
}
