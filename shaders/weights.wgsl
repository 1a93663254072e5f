// The right operand of a product, in its own width: [batch, batch, rows of words, columns]. A word
// holds neighbours along the inner dimension, so a quad of words decodes to a few rows of quads.
//
// The kernel sets `run`, the number of rows that it takes at once, from a multiple of that number.
// Fetching is apart from decoding, so that a kernel can work while the loads are in flight.

#set per_word = 32 // format.bits
#set words = range([run // per_word, 1] | max)
#set Word = "vec4f" if format.bits == 32 else "vec4u"
#do parameters(b_strides="vec4u")

#if format.is_scaled
// Scales and zero points are [batch, batch, blocks, columns]. One zero point may serve for all.
#do parameters(scale_strides="vec4u", zero_point="f32")
#endif

// A pair's second matrix is laid out as the first is.
#set matrices = {"": (5, 6, 7)}
#do matrices.update(second_=(2, 3, 8)) if is_pair is defined
#for prefix, numbers in matrices.items()
#if format.bits == 32
{{ access.quad_input(numbers[0], prefix ~ "b", format.is_wide) }}
#else
{{ access.declare(numbers[0], prefix ~ "b", "read", "vec4u") }}
#endif
#if format.is_scaled
#set Scales = "vec2u" if format.has_half_scales else "vec4f"
{{ access.declare(numbers[1], prefix ~ "scales", "read", Scales) }}
#if format.has_zero_points
{{ access.declare(numbers[2], prefix ~ "zero_points", "read", "u32") }}
#endif
#endif
#endfor

// Four columns. Those past the edge repeat the last, and are never stored.
struct Strip {
    start: u32,
    columns_left: u32,
    scale_start: u32,
}

fn strip_of(batch: vec2u, first_column: u32, columns: u32) -> Strip {
    let column = min(first_column, (columns - 1u) & ~3u);
    return Strip(
        row_start(p.b_strides, batch, 0u) + column * p.b_strides.w,
        columns - column,
        {{ "row_start(p.scale_strides, batch, 0u) + column" if format.is_scaled else "0u" }},
    );
}

struct Weights {
    words: array<{{ Word }}, {{ words | length }}>,
#if format.is_scaled
    scales: {{ "vec2u" if format.has_half_scales else "vec4f" }},
    zero_points: u32,
#endif
}

#for prefix in matrices
// Rows from `end` on are zeros.
fn fetch_{{ prefix }}weights(strip: Strip, k: u32, end: u32) -> Weights {
    var weights = Weights();
#for i in words
    if k + {{ i * per_word }}u < end {
        let at = strip.start + (k / {{ per_word }}u + {{ i }}u) * p.b_strides.z;
#if format.bits == 32
        weights.words[{{ i }}] = quad_{{ prefix }}b(at, p.b_strides.w, strip.columns_left);
#else
        weights.words[{{ i }}] = {{ prefix }}b[at / 4u];
#endif
#if format.is_scaled and loop.first
        let block = {{ "k / %du" % format.block if format.block else "0u" }};
        let quad = (strip.scale_start + block * p.scale_strides.z) / 4u;
        weights.scales = {{ prefix }}scales[quad];
#if format.has_zero_points
        weights.zero_points = {{ prefix }}zero_points[quad];
#endif
#endif
    }
#endfor
    return weights;
}
#endfor

fn halves_of(word: u32) -> vec2f {
#if decodes_exactly is defined
    return vec2f(decode_float16(word), decode_float16(word >> 16u));
#else
    return unpack2x16float(word);
#endif
}

// What `unscaled_rows` leaves to be multiplied by.
fn scales_of(weights: Weights) -> vec4f {
#if format.has_half_scales
    return vec4f(halves_of(weights.scales.x), halves_of(weights.scales.y));
#else
    return {{ "weights.scales" if format.is_scaled else "vec4f(1.0)" }};
#endif
}

#if format.bits == 16 or format.is_scaled
fn unscaled_rows(weights: Weights, k: u32) -> array<vec4f, {{ run }}> {
#for i in words
    // Adding 128 to signed codes and to their zero points makes them unsigned.
    let word{{ i }} = (weights.words[{{ i }}]{{ " ^ vec4u(BYTE_SIGNS)" if format.bits == 8 }})
        >> vec4u({{ "k %% %du * %du" % (per_word, format.bits) if run < per_word else "0u" }});
#endfor
#if format.has_zero_points
    let zeros = vec4f(bytes_of(weights.zero_points{{ " ^ BYTE_SIGNS" if format.bits == 8 }}));
#elif format.is_scaled
    let zeros = vec4f(p.zero_point{{ " + 128.0" if format.bits == 8 }});
#endif
    return array(
#for row in range(run)
#set word = "word%d" % (row // per_word)
#if format.bits == 16
        vec4f({% for c in "xyzw" %}halves_of({{ word }}.{{ c }})[{{ row % 2 }}], {% endfor %}),
#else
        centred_codes({{ word }}, {{ row % per_word * format.bits }}u, {{ format.bits }}u, zeros),
#endif
#endfor
    );
}
#else
fn unscaled_rows(weights: Weights, k: u32) -> array<{{ Word }}, {{ words | length }}> {
    return weights.words;
}
#endif

// The codes at a bit of each word, less the zeros. A code is put in the mantissa of a power of two
// whose units lie at that bit, which is quicker than shifting and converting it.
fn centred_codes(words: vec4u, bit: u32, bits: u32, zeros: vec4f) -> vec4f {
    let power = (150u - bit % 16u) << 23u;
    let codes = (words >> vec4u(bit & 16u)) & vec4u(((1u << bits) - 1u) << (bit % 16u));
    return bitcast<vec4f>(codes | vec4u(power)) - (bitcast<f32>(power) + zeros);
}
