// exp(x - max) / sum along each row.

#include "rows.wgsl"
#include "exponential.wgsl"
#set operations = ["max", "add_float32"]
#include "team.wgsl"

@compute @workgroup_size({{ WORKGROUP_SIZE }})
fn main(id: Invocation) {
    let member = member_of(id);
    let first = 4u * member.rank;
    let step = 4u * p.team_size;

    // `max` may drop a NaN, but the sum keeps it.
    var largest = vec4f(float_from_bits(SIGN | INFINITY));
    for (var column = first; column < p.size; column += step) {
        largest = max(largest, row_quad(member, column));
    }
    let peak = team_max(id, member, largest_of(largest));

    var sum = 0.0f;
    for (var column = first; column < p.size; column += step) {
        sum += quad_sum(column, exp_quad(row_quad(member, column) - peak));
    }
    let factor = div_float32(1.0, team_add_float32(id, member, sum));

    for (var column = first; column < p.size; column += step) {
        store_row_quad(member, column, exp_quad(row_quad(member, column) - peak) * factor);
    }
}
