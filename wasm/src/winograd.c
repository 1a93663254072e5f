// The input and output transforms of Winograd's 3x3 convolution, for square tiles of 2 or 4 output
// pixels. Between them, a batched product multiplies each of the (tile + 2)^2 planes
// `[tile][channel]` by its transformed filter. An item is one tile.
#include "winograd.h"

enum { CHUNK = 64 };

typedef struct {
  float *pixels, *planes;
  u32 plane_stride;
  u32 first_tile;  // that the planes hold
  Window window;   // with the channels of `pixels`
} Transform;

typedef struct {
  Transform transform;
  Epilogue epilogue;
} OutputTransform;

INLINE void to_points(const Floats *x, Floats *points, u32 tile) {
  if (tile == 2) {
    points[0] = x[2] - x[0];
    points[1] = x[2] + x[1];
    points[2] = x[2] - x[1];
    points[3] = x[3] - x[1];
    return;
  }
  Floats even_a = multiply_add(x[2], hoisted(-B * B), x[4]),
         odd_a = multiply_add(x[1], hoisted(-B * B), x[3]);
  Floats even_b = multiply_add(x[2], hoisted(-A * A), x[4]),
         odd_b = multiply_add(x[1], hoisted(-A * A), x[3]);
  points[0] = multiply_add(multiply_add(x[0], hoisted(-B * B), x[2]), hoisted(-A * A), even_a);
  points[1] = multiply_add(odd_a, hoisted(A), even_a);
  points[2] = multiply_add(odd_a, hoisted(-A), even_a);
  points[3] = multiply_add(odd_b, hoisted(B), even_b);
  points[4] = multiply_add(odd_b, hoisted(-B), even_b);
  points[5] = multiply_add(odd_a, hoisted(-A * A), multiply_add(x[3], hoisted(-B * B), x[5]));
}

INLINE void from_points(const Floats *points, Floats *y, u32 tile) {
  Floats even_a = points[1] + points[2], odd_a = points[1] - points[2];
  if (tile == 2) {
    y[0] = points[0] + even_a;
    y[1] = odd_a + points[3];
    return;
  }
  Floats even_b = points[3] + points[4], odd_b = points[3] - points[4];
  y[0] = points[0] + even_a + even_b;
  y[1] = multiply_add(odd_a, hoisted(A), odd_b * hoisted(B));
  y[2] = multiply_add(even_a, hoisted(A * A), even_b * hoisted(B * B));
  y[3] =
      multiply_add(odd_a, hoisted(A * A * A), multiply_add(odd_b, hoisted(B * B * B), points[5]));
}

// Both transforms go along y and then along x, through a chunk of channels held in the first
// cache. Each loop then walks a handful of arrays, whole cache lines at a time.
typedef float Halfway[MAX_POINTS][MAX_POINTS][CHUNK];

INLINE void transform_input_chunk(const Transform *self, u32 item, u32 channel, u32 tile) {
  const Window *window = &self->window;
  u32 size = tile + 2, width = MIN(CHUNK, window->channels - channel);
  Pixel corner = tile_corner(window, self->first_tile + item, tile);
  Halfway halfway;
  Floats values[MAX_POINTS], points[MAX_POINTS];
  ROLLED
  for (u32 column = 0; column < size; column++) {
    const float *from[MAX_POINTS];
    UNROLLED
    for (u32 row = 0; row < size; row++) {
      u32 y = corner.y + row - window->y.padding, x = corner.x + column - window->x.padding;
      bool is_inside = y < window->y.input_size && x < window->x.input_size;
      from[row] =
          is_inside ? self->pixels + input_offset(window, corner.image, y, x) + channel : zeros;
    }
    ROLLED
    for (u32 c = 0; c < width; c += LANES) {
      for (u32 row = 0; row < size; row++) values[row] = load(from[row] + c);
      to_points(values, points, tile);
      for (u32 row = 0; row < size; row++) store(halfway[row][column] + c, points[row]);
    }
  }
  ROLLED
  for (u32 row = 0; row < size; row++) {
    float *to = self->planes + row * size * self->plane_stride + item * window->channels + channel;
    ROLLED
    for (u32 c = 0; c < width; c += LANES) {
      for (u32 column = 0; column < size; column++) values[column] = load(halfway[row][column] + c);
      to_points(values, points, tile);
      for (u32 column = 0; column < size; column++) {
        store(to + column * self->plane_stride + c, points[column]);
      }
    }
  }
}

INLINE void transform_output_chunk(const Transform *self, const Epilogue *epilogue, u32 item,
                                   u32 channel, u32 tile) {
  const Window *window = &self->window;
  u32 size = tile + 2, channels = window->channels, width = MIN(CHUNK, channels - channel);
  Halfway halfway;
  Floats points[MAX_POINTS], values[MAX_TILE];
  ROLLED
  for (u32 column = 0; column < size; column++) {
    const float *from = self->planes + column * self->plane_stride + item * channels + channel;
    ROLLED
    for (u32 c = 0; c < width; c += LANES) {
      for (u32 row = 0; row < size; row++)
        points[row] = load(from + row * size * self->plane_stride + c);
      from_points(points, values, tile);
      for (u32 row = 0; row < tile; row++) store(halfway[row][column] + c, values[row]);
    }
  }
  Pixel corner = tile_corner(window, self->first_tile + item, tile);
  u32 rows = MIN(tile, window->y.output_size - corner.y);
  u32 columns = MIN(tile, window->x.output_size - corner.x);
  EarlyEpilogue early = early_part(epilogue);
  ROLLED
  for (u32 row = 0; row < rows; row++) {
    u32 y = corner.image * window->y.output_size + corner.y + row;
    u32 offset = (y * window->x.output_size + corner.x) * channels + channel;
    ROLLED
    for (u32 c = 0; c < width; c += LANES) {
      for (u32 column = 0; column < size; column++) points[column] = load(halfway[row][column] + c);
      from_points(points, values, tile);
      Floats bias = load(epilogue->bias + channel + c);
      UNROLLED
      for (u32 column = 0; column < tile; column++) {
        float *to = self->pixels + offset + column * channels + c;
        if (column < columns) store(to, finish_early(early, values[column], bias));
      }
    }
    if (!epilogue->residual && !has_late_part(epilogue)) continue;
    for (u32 column = 0; column < columns; column++, offset += channels) {
      finish_run(epilogue, self->pixels + offset, offset, width);
    }
  }
}

#define TRANSFORMS(tile)                                                                   \
  KERNEL(winograd_input_##tile, Transform) {                                               \
    for (u32 item = first; item < end; item++) {                                           \
      for (u32 channel = 0; channel < self->window.channels; channel += CHUNK) {           \
        transform_input_chunk(self, item, channel, tile);                                  \
      }                                                                                    \
    }                                                                                      \
  }                                                                                        \
  KERNEL(winograd_output_##tile, OutputTransform) {                                        \
    for (u32 item = first; item < end; item++) {                                           \
      for (u32 channel = 0; channel < self->transform.window.channels; channel += CHUNK) { \
        transform_output_chunk(&self->transform, &self->epilogue, item, channel, tile);    \
      }                                                                                    \
    }                                                                                      \
  }

TRANSFORMS(2)
TRANSFORMS(4)
