// exp(x - max) / sum along each row.

#include "rows.wgsl"
#set operations = ["max", "add_float32"]
#include "team.wgsl"

alias Share = f32;

fn run(group: u32, local: u32, lanes: u32) {
    let member = member_of(group, local);
    let first = 4u * member.rank;
    let step = 4u * p.team_size;

    // `max` may drop a NaN, but the sum keeps it.
    var largest = vec4f(float_from_bits(SIGN | INFINITY));
    for (var column = first; column < p.size; column += step) {
        largest = max(largest, row_quad(member, column));
    }
    let peak = team_max(local, lanes, member, largest_of(largest));

    var sum = 0.0f;
    for (var column = first; column < p.size; column += step) {
        sum += quad_sum(column, exp_quad(row_quad(member, column) - peak));
    }
    let factor = div_float32(1.0, team_add_float32(local, lanes, member, sum));

    for (var column = first; column < p.size; column += step) {
        store_row_quad(member, column, exp_quad(row_quad(member, column) - peak) * factor);
    }
}
