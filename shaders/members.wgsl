// Members of `Parameters` that more than one kernel has.

// Read by window.wgsl.
#macro window()
    input_size: vec2u,
    output_size: vec2u,
    window: vec2u,
    strides: vec2i,
    dilations: vec2i,
    padding: vec2i,
    channels: u32,
#endmacro

// Read by epilogue.wgsl. Strides are of the two batch axes, then of the rows.
#macro epilogue()
    batches: vec2u,
    rows: u32,
    columns: u32,
    output_strides: vec4u,
    bias_strides: vec4u,
    residual_strides: vec4u,
    bounds: vec2f,
    scale: f32,
    has_bias: u32,
    has_residual: u32,
#endmacro
