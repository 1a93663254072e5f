// (x - mean) / sqrt(variance + epsilon) * scale + bias along each row. RMS norm is not `centred`.
//
// The second pass also finds the mean of the deviations, which is the first pass's rounding error.
// Left in, it would be magnified in a row that is nearly constant.

#include "rows.wgsl"
#set operations = ["add_pairs"]
#include "team.wgsl"
#do parameters(epsilon="f32", has_scale="u32", has_bias="u32")

{{ access.quad_input(3, "scale", wide) }}
{{ access.quad_input(4, "bias", wide) }}

alias Share = vec2f;

fn add_pairs(a: Share, b: Share) -> Share {
    return a + b;
}

fn row_mean(total: f32) -> f32 {
    return div_float32(total, f32(p.size));
}

fn deviations(member: Member, column: u32, mean: f32) -> vec4f {
    return opaque_quad(row_quad(member, column) - mean);
}

fn run(group: u32, local: u32, lanes: u32) {
    let member = member_of(group, local);
    let first = 4u * member.rank;
    let step = 4u * p.team_size;

#if centred
    var sum = 0.0f;
    for (var column = first; column < p.size; column += step) {
        sum += quad_sum(column, row_quad(member, column));
    }
    let mean = row_mean(team_add_pairs(local, lanes, member, Share(sum)).x);
#else
    let mean = 0.0f;
#endif

    var sums = Share();
    for (var column = first; column < p.size; column += step) {
        let deviation = deviations(member, column, mean);
        sums += Share(quad_sum(column, deviation), quad_sum(column, deviation * deviation));
    }
    sums = team_add_pairs(local, lanes, member, sums);
    let error = {{ "row_mean(sums.x)" if centred else "0.0f" }};
    let variance = max_float32(row_mean(sums.y) - min(error * error, LARGEST), 0.0);
    let factor = div_float32(1.0, sqrt_float32(variance + p.epsilon));

    for (var column = first; column < p.size; column += step) {
        var values = opaque_quad(deviations(member, column, mean) - error) * factor;
        if p.has_scale == 1u {
            values *= quad_scale(column, 1u, p.size - column);
        }
        if p.has_bias == 1u {
            values += quad_bias(column, 1u, p.size - column);
        }
        store_row_quad(member, column, values);
    }
}
