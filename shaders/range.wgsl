// Widens a range in a buffer to hold all that a kernel passes to `include`. The range is how far
// values reach below zero and above it. Such floats are ordered as their bits are, and a maximum
// does not depend on the order in which workgroups run.

#do binding(range_binding, "range", "read_write", "array<atomic<u32>>")

var<private> own_range: vec2f;
var<workgroup> group_range: array<atomic<u32>, 2>;

fn include(values: vec4f) {
    own_range = max(own_range, vec2f(largest_of(-values), largest_of(values)));
}

fn after_run(local: u32) {
    if local < 2u {
        atomicStore(&group_range[local], 0u);
    }
    workgroupBarrier();
    atomicMax(&group_range[0], magnitude_bits(own_range.x));
    atomicMax(&group_range[1], magnitude_bits(own_range.y));
    workgroupBarrier();
    if local < 2u {
        let start = p.offsets[{{ range_binding // 4 }}][{{ range_binding % 4 }}];
        atomicMax(&range[start + local], atomicLoad(&group_range[local]));
    }
}
