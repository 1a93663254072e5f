"""Image files as arrays. Below the API, since `from_pixels` and `nnapi.image` both use it."""
