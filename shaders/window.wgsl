// Where a window lies over [batch, height, width, channels]. Pairs are (row, column).

#include "division.wgsl"
#do parameters(input_size="vec2u", output_size="vec2u", channels="u32")
#do parameters(window="vec2u", strides="vec2i", dilations="vec2i", padding="vec2i")

struct Window {
    // The first pixel of its image, counted through the batch.
    image: u32,
    // Where its first tap falls, which may be in the padding.
    corner: vec2i,
}

#set transposed = transposed is defined and transposed

// The window of an output pixel, counted through the batch.
fn window_of(pixel: u32) -> Window {
    let line = divide(pixel, p.output_size.y);
    let image = divide(line.x, p.output_size.x);
    let position = vec2i(vec2u(image.y, line.y));
#if transposed
    let corner = position + p.padding;
#else
    let corner = position * p.strides - p.padding;
#endif
    return Window(image.x * p.input_size.x * p.input_size.y, corner);
}

// How far a tap, counted in row-major order, is from the corner.
fn reach_of(tap: u32) -> vec2i {
    return vec2i(divide(tap, p.window.y)) * p.dilations;
}

struct Tap {
    pixel: u32,
    is_inside: bool,
}

fn tap_at(window: Window, reach: vec2i) -> Tap {
#if transposed
    let spread = bitcast<vec2u>(window.corner - reach);
    let position = spread / vec2u(p.strides);
    let exists = all(position * vec2u(p.strides) == spread) & all(spread < vec2u(SIGN));
#else
    let position = bitcast<vec2u>(window.corner + reach);
    let exists = true;
#endif
    // As unsigned numbers, negative positions are too large.
    let is_inside = exists & (position.x < p.input_size.x) & (position.y < p.input_size.y);
    return Tap(window.image + position.x * p.input_size.y + position.y, is_inside);
}
