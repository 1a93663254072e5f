// The entry point of a kernel that adds up across invocations. Its `run` also takes `lanes`: how
// many neighbours can exchange values by shuffles, which is the subgroup's size or else one.

#do enable("subgroups") if shuffles
@compute @workgroup_size(INVOCATIONS) fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) grid: vec3u,
#if shuffles
    @builtin(subgroup_id) subgroup: u32,
    @builtin(subgroup_invocation_id) lane: u32,
    @builtin(subgroup_size) lanes: u32,
) {
    let local = subgroup * lanes + lane;
#else
    @builtin(local_invocation_index) local: u32,
) {
    let lanes = 1u;
#endif
    run(id.y * grid.x + id.x, local, lanes);
    after_run(local);
}
