// Reductions and pools: both combine runs of elements with one element-wise operation.
#include "copy.h"
#include "vector.h"
#include "window.h"

enum { FOLD_WIDTH = 256, LONGEST_CHAIN = 16 };

typedef struct {
  Operation *combine;
  u32 item_size;
  u32 is_mean;
} Combiner;

// A grid of runs, each of `width` elements. Strides count bytes.
typedef struct {
  const u8 *data;
  u32 width, columns, row_stride, column_stride;
} Runs;

// Combines `count` runs from the `first`, pairwise so that rounding errors grow slowly.
static void fold(const Combiner *how, const Runs *runs, u32 first, u32 count, void *result) {
  if (count > LONGEST_CHAIN) {
    u64 other_half[FOLD_WIDTH];
    fold(how, runs, first, count / 2, result);
    fold(how, runs, first + count / 2, count - count / 2, other_half);
    return how->combine(result, result, other_half, nullptr, runs->width);
  }
  u32 row = first / runs->columns, column = first % runs->columns;
  const void *so_far = runs->data + row * runs->row_stride + column * runs->column_stride;
  if (count == 1) copy_bytes(result, so_far, runs->width * how->item_size);
  for (; count > 1; count--, so_far = result) {
    if (++column == runs->columns) column = 0, row++;
    const u8 *next = runs->data + row * runs->row_stride + column * runs->column_stride;
    how->combine(result, so_far, next, nullptr, runs->width);
  }
}

static void divide(float *sums, u32 width, float count) {
  VECTORIZED
  for (u32 i = 0; i < width; i++) sums[i] /= count;
}

// Combines `count` narrow runs that lie end to end, by treating groups of them as one wide run.
static void fold_narrow(const Combiner *how, const u8 *data, u32 width, u32 count, void *result) {
  u64 group[FOLD_WIDTH];
  u32 run_bytes = width * how->item_size, held = MIN(FOLD_WIDTH / width, count);
  u32 groups = count / held;
  fold(how, &(Runs){data, held * width, groups, 0, held * run_bytes}, 0, groups, group);
  how->combine(group, group, data + groups * held * run_bytes, nullptr, count % held * width);
  for (; held > 1; held -= held / 2) {
    how->combine(group, group, (u8 *)group + (held - held / 2) * run_bytes, nullptr,
                 held / 2 * width);
  }
  copy_bytes(result, group, run_bytes);
}

typedef struct {
  Combiner how;
  const u8 *input;
  u8 *output;
  u32 size, inner;
} Reduce;

// An item is up to FOLD_WIDTH neighbours in `[outer, inner]`.
KERNEL(reduce, Reduce) {
  u32 item_size = self->how.item_size, blocks = divide_up(self->inner, FOLD_WIDTH);
  for (u32 item = first; item < end; item++) {
    u32 outer = item / blocks, start = item % blocks * FOLD_WIDTH;
    u32 width = MIN(FOLD_WIDTH, self->inner - start);
    const u8 *data = self->input + (outer * self->size * self->inner + start) * item_size;
    void *result = self->output + (outer * self->inner + start) * item_size;
    if (self->inner <= FOLD_WIDTH / 8) {
      fold_narrow(&self->how, data, width, self->size, result);
    } else {
      Runs runs = {data, width, self->size, 0, self->inner * item_size};
      fold(&self->how, &runs, 0, self->size, result);
    }
    if (self->how.is_mean) divide(result, width, self->size);
  }
}

typedef struct {
  Combiner how;
  const u8 *input;
  u8 *output;
  Window window;
} Pool;

// An item is up to FOLD_WIDTH channels of one output pixel.
KERNEL(pool, Pool) {
  const Window *window = &self->window;
  u32 item_size = self->how.item_size, blocks = divide_up(window->channels, FOLD_WIDTH);
  u32 row_stride = input_offset(window, 0, window->y.dilation, 0) * item_size;
  u32 column_stride = input_offset(window, 0, 0, window->x.dilation) * item_size;
  for (u32 item = first; item < end; item++) {
    u32 index = item / blocks, channel = item % blocks * FOLD_WIDTH;
    u32 width = MIN(FOLD_WIDTH, window->channels - channel);
    void *result = self->output + (index * window->channels + channel) * item_size;
    Pixel pixel = output_pixel(window, index);
    Span y = taps_inside(&window->y, pixel.y), x = taps_inside(&window->x, pixel.x);
    u32 count = y.count * x.count;
    if (!count) {
      __builtin_memset(result, 0, width * item_size);
      continue;
    }
    u32 corner = input_offset(window, pixel.image, y.first_input, x.first_input) + channel;
    Runs runs = {self->input + corner * item_size, width, x.count, row_stride, column_stride};
    fold(&self->how, &runs, 0, count, result);
    if (self->how.is_mean) divide(result, width, count);
  }
}
