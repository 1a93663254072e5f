// (x - mean) / sqrt(variance + epsilon) * scale + bias along each row.

#import "access.wgsl" as access
#include "rows.wgsl"
#set operations = ["add_float32"]
#include "team.wgsl"

{{ access.quad_input(3, "scale", wide) }}
{{ access.quad_input(4, "bias", wide) }}

@compute @workgroup_size({{ WORKGROUP_SIZE }})
fn main(id: Invocation) {
    let member = member_of(id);
    let first = 4u * member.rank;
    let step = 4u * p.team_size;

    var sum = 0.0f;
    for (var column = first; column < p.size; column += step) {
        sum += quad_sum(column, row_quad(member, column));
    }
    let mean = div_float32(team_add_float32(id, member, sum), f32(p.size));

    var squares = 0.0f;
    for (var column = first; column < p.size; column += step) {
        let deviation = row_quad(member, column) - mean;
        squares += quad_sum(column, deviation * deviation);
    }
    let variance = div_float32(team_add_float32(id, member, squares), f32(p.size));
    let factor = div_float32(1.0, sqrt_float32(variance + p.epsilon));

    for (var column = first; column < p.size; column += step) {
        var values = (row_quad(member, column) - mean) * factor;
        if p.has_scale == 1u {
            values *= quad_scale(column, 1u, p.size - column);
        }
        if p.has_bias == 1u {
            values += quad_bias(column, 1u, p.size - column);
        }
        store_row_quad(member, column, values);
    }
}
