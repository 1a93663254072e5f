// Attention keeps, for each query, a sum of values and the total of their weights. Both are
// relative to the peak, which is the highest score so far, and fade when that rises.

const LOWEST_PEAK = -LARGEST;  // finite, so that a block of masked scores gives zeros

// The built-in function is enough here. Its error grows only as the weight becomes negligible.
fn weight_of(score: f32, peak: f32) -> f32 {
    let gap = score - peak;
    return select(select(exp(gap), 0.0, gap < -87.0), gap, is_nan(gap));
}

// A NaN weight reaches the total, and so marks its row. To give such a row zero weights, it is
// kept out of the sums, which are then multiplied by zero: a value that is not finite still shows.
fn for_sums(weight: f32) -> f32 {
    return {{ "select(weight, 0.0, is_nan(weight))" if zeroes_nan else "weight" }};
}

fn fade_to(new_peak: f32, peak: f32) -> f32 {
    return for_sums(weight_of(peak, new_peak));
}

fn factor_for(total: f32) -> f32 {
    let factor = div_float32(1.0, total);
    return {{ "opaque(select(0.0, factor, is_finite(factor)))" if zeroes_nan else "factor" }};
}
