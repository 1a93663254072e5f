// From [outer, size, inner] to [outer, chunks, inner]. A team reduces each chunk.

#do parameters(size="u32", inner="u32", chunks="u32", chunk_size="u32")
// How many elements, or candidates, the chunks divide.
#do parameters(count="u32", identity="vec2u", divisor="f32")

{{ access.output("uint32" if gives_position else type) }}
{{ access.input(2, "input", type) }}
#if has_candidates
// Positions that an earlier pass picked, [outer, count, inner].
{{ access.input(3, "candidates", "uint32") }}
#endif

struct Share {
    value: {{ type }},
    position: u32,
}

fn combine(a: Share, b: Share) -> Share {
#if gives_position
    let best = {{ operation }}_{{ type }}(a.value, b.value);
    // A NaN is the best, and is the one value that differs from itself.
    let a_is_best = eq_{{ type }}(a.value, best) | ne_{{ type }}(a.value, a.value);
    let b_is_best = eq_{{ type }}(b.value, best) | ne_{{ type }}(b.value, b.value);
    let b_wins = select(b_is_best == 1u, b.position < a.position, a_is_best == b_is_best);
    return Share(select(a.value, b.value, b_wins), select(a.position, b.position, b_wins));
#else
    return Share({{ operation }}_{{ type }}(a.value, b.value), 0u);
#endif
}

fn shuffled(share: Share, apart: u32) -> Share {
    return Share(subgroupShuffleXor(share.value, apart), subgroupShuffleXor(share.position, apart));
}

#set operations, shuffle = ["combine"], "shuffled"
#include "team.wgsl"

fn run(group: u32, local: u32, lanes: u32) {
    let member = member_of(group, local);
    let column = member.task % p.inner;
    let chunk = member.task / p.inner % p.chunks;
    let outer = member.task / p.inner / p.chunks;

    var share = Share({{ access.decode(type, "p.identity") }}, 0xffffffffu);
    let end = min((chunk + 1u) * p.chunk_size, p.count);
    for (var i = chunk * p.chunk_size + member.rank; i < end; i += p.team_size) {
#if has_candidates
        let position = load_candidates((outer * p.count + i) * p.inner + column);
#else
        let position = i;
#endif
        let value = load_input((outer * p.size + position) * p.inner + column);
        share = combine(share, Share(value, position));
    }
    let total = team_combine(local, lanes, member, share);

    if member.is_needed && member.rank == 0u {
#if gives_position
        store(member.task, total.position);
#elif type == "float32" and operation == "add"
        store(member.task, div_float32(total.value, p.divisor));
#else
        store(member.task, total.value);
#endif
    }
}
