// The entry point and the types of a kernel that uses subgroup matrices. It sets `subgroups`, the
// number in a workgroup, and its `run` takes the workgroup, the subgroup and the lane in that.

#do enable("f16", "subgroups", "chromium_experimental_subgroup_matrix")
#do enable("subgroup_size_control") if shape.size_varies
#set term, sum = ("i8", "i32") if shape.is_integer else ("f16", "f32")

const SUBGROUP_SIZE = {{ shape.subgroup_size }}u;
const INVOCATIONS = {{ subgroups }}u * SUBGROUP_SIZE;

alias Left = subgroup_matrix_left<{{ term }}, {{ shape.k }}, {{ shape.m }}>;
alias Right = subgroup_matrix_right<{{ term }}, {{ shape.n }}, {{ shape.k }}>;
alias Sums = subgroup_matrix_result<{{ sum }}, {{ shape.n }}, {{ shape.m }}>;

#set sizing = "@subgroup_size(SUBGROUP_SIZE) " if shape.size_varies else ""
@compute @workgroup_size(INVOCATIONS) {{ sizing }}fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) grid: vec3u,
    @builtin(subgroup_id) subgroup: u32,
    @builtin(subgroup_invocation_id) lane: u32,
) {
    run(id.y * grid.x + id.x, subgroup, lane);
    after_run(subgroup * SUBGROUP_SIZE + lane);
}
