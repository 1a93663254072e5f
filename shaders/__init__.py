"""The WGSL templates of the webgpu backend."""
