// Nothing but multiply-adds, 64 a round, to find how fast a GPU is.

#do parameters(rounds="u32", factor="f32")

{{ access.declare(1, "output", "read_write", "f32") }}

fn run(group: u32, local: u32) {
    var x = f32(local) + vec4f(0.0, 0.1, 0.2, 0.3);
    for (var done = 0u; done < p.rounds; done++) {
#for _ in range(16)
        x = fma(x, x, vec4f(p.factor));
#endfor
    }
    if all(x == vec4f(-9.0)) {  // never, but the compiler cannot tell
        output[0] = 0.0;
    }
}
