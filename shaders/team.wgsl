// A workgroup divides into teams of `p.team_size` invocations, a power of two, and each team
// works on one task. Members are `p.member_stride` invocations apart, which lets the kernel have
// neighbouring invocations read neighbouring memory.

#include "lanes.wgsl"
#do parameters(tasks="u32", team_size="u32", member_stride="u32")

struct Member {
    task: u32,
    rank: u32,
    // Spare teams in the last workgroup repeat the last task, since all must reach the barriers.
    is_needed: bool,
}

fn member_of(group: u32, local: u32) -> Member {
    let block = p.member_stride * p.team_size;
    let team = local / block * p.member_stride + local % p.member_stride;
    let task = group * (INVOCATIONS / p.team_size) + team;
    return Member(min(task, p.tasks - 1u), local % block / p.member_stride, task < p.tasks);
}

var<workgroup> shares: array<Share, INVOCATIONS>;

#for operation in operations
// Gives every member the whole team's shares, combined in a fixed order.
fn team_{{ operation }}(local: u32, lanes: u32, member: Member, share: Share) -> Share {
    let span = p.team_size * p.member_stride;
    var total = share;
#if shuffles
    for (var apart = p.member_stride; apart < min(span, lanes); apart *= 2u) {
        total = {{ operation }}(total, {{ shuffle | default("subgroupShuffleXor") }}(total, apart));
    }
#endif
    // Members that are closer than this have the same total by now.
    let step = max(p.member_stride, lanes);
    if step >= span {
        return total;
    }
    let first = local - member.rank * p.member_stride;
    workgroupBarrier();
    shares[local] = total;
#if shuffles
    workgroupBarrier();
    total = shares[first];
    for (var other = step; other < span; other += step) {
        total = {{ operation }}(total, shares[first + other]);
    }
    return total;
#else
    for (var reach = p.team_size / 2u; reach > 0u; reach /= 2u) {
        workgroupBarrier();
        if member.rank < reach {
            total = {{ operation }}(total, shares[local + reach * p.member_stride]);
            shares[local] = total;
        }
    }
    workgroupBarrier();
    return shares[first];
#endif
}
#endfor
