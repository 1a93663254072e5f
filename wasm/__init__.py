"""The compiled kernels: one `.wasm` file for each variant."""
