// Pooling. A team does one window, over `width` neighbouring channels.

#include "window.wgsl"

#do parameters(is_mean="u32", identity="vec2u")

#set width = 4 if wide else 1
{{ access.output(type, wide) }}
{{ access.input(2, "input", type, wide) }}

alias Values = array<{{ type }}, {{ width }}>;

struct Share {
    values: Values,
    count: u32,
}

fn combine(a: Share, b: Share) -> Share {
    var total = Share(a.values, a.count + b.count);
#for i in range(width)
    total.values[{{ i }}] = {{ operation }}_{{ type }}(a.values[{{ i }}], b.values[{{ i }}]);
#endfor
    return total;
}

#set operations, shuffles = ["combine"], false
#include "team.wgsl"

fn finish(value: {{ type }}, count: u32) -> {{ type }} {
#if operation == "add"
    if p.is_mean == 1u && count > 0u {
        return div_float32(value, f32(count));
    }
#endif
    return select(value, {{ type }}(), count == 0u);
}

fn run(group: u32, local: u32, lanes: u32) {
    let member = member_of(group, local);
    let index = member.task * {{ width }}u;
    let channel = index % p.channels;
    let window = window_of(index / p.channels);

    var share = Share();
#for lane in range(width)
    share.values[{{ lane }}] = {{ access.decode(type, "p.identity") }};
#endfor
    for (var i = member.rank; i < p.window.x * p.window.y; i += p.team_size) {
        let tap = tap_at(window, reach_of(i));
        if tap.is_inside {
            let at = tap.pixel * p.channels + channel;
            let values = {{ "load4_input(at, 1u)" if wide else "array(load_input(at))" }};
            share = combine(share, Share(values, 1u));
        }
    }
    var total = team_combine(local, lanes, member, share);

    if member.is_needed && member.rank == 0u {
#for lane in range(width)
        total.values[{{ lane }}] = finish(total.values[{{ lane }}], total.count);
#endfor
        {{ "store4(index, total.values)" if wide else "store(index, total.values[0])" }};
    }
}
