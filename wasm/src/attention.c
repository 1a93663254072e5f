// Attention with an online softmax: keys go by in chunks, and each query keeps its highest score,
// the sum of its weights and the weighted sum of values so far.
//
// The rows of a key head are `[query][head of its group]`. An item is a few of them. With many
// rows, keys and values come packed for the micro-kernel; with few, they are read where they lie.
#include "microkernel.h"

enum { MAX_HEAD_WIDTH = 256, KEY_CHUNK = 256, SWEEP_ROWS = 8 * TILE_ROWS };
static_assert(MAX_HEAD_WIDTH <= ZERO_COUNT && KEY_CHUNK <= ZERO_COUNT);

// Strides count elements. Packed keys and values have panels for rows.
typedef struct {
  float *data;
  u32 batch_stride, head_stride, row_stride;
} Heads;

typedef struct {
  Heads queries, keys, values, mask, output;  // the mask may be null
  u32 key_heads, group_heads, query_count, key_count, width, value_width;
  float scale;
  u32 is_causal, zeroes_nan;
  u32 is_packed;  // then an item is a tile of rows, and otherwise one row
} Attention;

typedef struct {
  const float *query, *mask;
  float *output;
  u32 visible_keys;
  float highest, total;
  alignas(16) float sums[MAX_HEAD_WIDTH];
} Row;

typedef struct {
  const float *keys, *values;  // of the head
  u32 start, count;
} Chunk;

typedef float Scores[KEY_CHUNK + PANEL_WIDTH];

INLINE float *find_row(Heads heads, u32 batch, u32 head, u32 row) {
  return heads.data + batch * heads.batch_stride + head * heads.head_stride +
         row * heads.row_stride;
}

INLINE u32 whole_panels(u32 count) {
  return divide_up(count, PANEL_WIDTH) * PANEL_WIDTH;
}

INLINE void start_row(const Attention *self, Row *row, u32 batch, u32 key_head, u32 index) {
  u32 query = index / self->group_heads;
  u32 head = key_head * self->group_heads + index % self->group_heads;
  row->query = find_row(self->queries, batch, head, query);
  row->mask = self->mask.data ? find_row(self->mask, batch, head, query) : nullptr;
  row->output = find_row(self->output, batch, head, query);
  row->visible_keys = self->key_count - (self->is_causal ? self->query_count - 1 - query : 0);
  // A padded cache ends in keys that the mask hides, and they need not be read.
  while (row->mask && row->visible_keys > 1 && row->mask[row->visible_keys - 1] == -INFINITY) {
    row->visible_keys--;
  }
  row->highest = -INFINITY;
  row->total = 0;
  ROLLED
  for (u32 i = 0; i < whole_panels(self->value_width); i += LANES) store(row->sums + i, 0.0f);
}

INLINE void finish_row(const Attention *self, const Row *row) {
  bool is_zero = self->zeroes_nan && !(row->total > 0);
  Floats factor = 1 / row->total;
  ROLLED
  for (u32 i = 0; i < self->value_width; i += LANES) {
    store_first(row->output + i, is_zero ? 0.0f : load(row->sums + i) * factor,
                self->value_width - i);
  }
}

INLINE void add_mask(float *scores, const float *mask, u32 count) {
  Floats lowest = hoisted(-__FLT_MAX__);
  ROLLED
  for (u32 i = 0; i < count; i += LANES) {
    Floats penalty = load(mask + i);
    store(scores + i, penalty <= lowest ? penalty : load(scores + i) + penalty);
  }
}

// Turns a row's scores for a chunk into weights, and brings its sums to the same scale.
NOINLINE void weigh(Row *row, float *scores, u32 start, u32 count, u32 value_width) {
  if (row->mask) add_mask(scores, row->mask + start, count);
  u32 visible = row->visible_keys > start ? MIN(count, row->visible_keys - start) : 0;
  float *end = scores + divide_up(count, BUNDLE_LANES) * BUNDLE_LANES;
  ROLLED
  for (float *at = scores + visible; at < end; at += LANES) store(at, -INFINITY);

  Floats highest = row->highest;  // may pass over a NaN and its neighbours; it reaches the total
  ROLLED
  for (float *at = scores; at != end; at += BUNDLE_LANES) {
    highest = at_least(highest, max_vectors(load_bundle(at)));
  }
  float top = max_lanes(highest);
  Floats center = top == -INFINITY ? 0 : top, total = 0.0f;
  ROLLED
  for (float *at = scores; at != end; at += BUNDLE_LANES) {
    Bundle weights = flushed_exp_of_nonpositive(load_bundle(at) - repeated(center));
    store_bundle(at, weights, BUNDLE_LANES);
    total += sum_vectors(weights);
  }
  if (start > 0 && top > row->highest) {
    Floats factor = flushed_exp_of_nonpositive(repeated(row->highest - center))[0];
    row->total *= max_lanes(factor);
    ROLLED
    for (u32 i = 0; i < value_width; i += LANES) store(row->sums + i, load(row->sums + i) * factor);
  }
  row->highest = top;
  row->total += sum_lanes(total);
}

static void attend_packed(const Attention *self, Row *rows, u32 count, Chunk chunk) {
  alignas(16) Scores scores[TILE_ROWS];
  Segment segment = {.depth = self->width};
  for (u32 row = 0; row < count; row++) segment.rows[row] = rows[row].query;
  Strip strip = {
      .segments = &segment,
      .segments_end = &segment + 1,
      .panels = {chunk.keys + chunk.start / PANEL_WIDTH * self->keys.row_stride,
                 self->keys.row_stride},
      .output = scores[0],
      .output_stride = sizeof(Scores) / sizeof(float),
      .bias = zeros,
      .scale = self->scale,
      .low = -INFINITY,
      .high = INFINITY,
  };
  multiply_strip(&strip, count, whole_panels(chunk.count));
  for (u32 row = 0; row < count; row++) {
    weigh(&rows[row], scores[row], chunk.start, chunk.count, self->value_width);
    segment.rows[row] = scores[row];
  }
  segment.start = chunk.start;
  segment.depth = chunk.count;
  strip.panels = (Panels){chunk.values, self->values.row_stride};
  strip.residual = strip.output = rows->sums;
  strip.residual_stride = strip.output_stride = sizeof(Row) / sizeof(float);
  strip.scale = 1;
  multiply_strip(&strip, count, whole_panels(self->value_width));
}

// Takes a vector's worth of keys at a time, and repeats the last key to fill it.
NOINLINE void score_in_place(const Attention *self, const float *query, Chunk chunk,
                             float *scores) {
  u32 stride = self->keys.row_stride, rest = self->width % LANES, whole = self->width - rest;
  const float *first = chunk.keys + chunk.start * stride;
  Floats scale = self->scale;
  ROLLED
  for (u32 key = 0; key < chunk.count; key += LANES) {
    const float *keys[LANES];
    for (u32 k = 0; k < LANES; k++) keys[k] = first + MIN(key + k, chunk.count - 1) * stride;
    Floats dots[LANES] = {};
    ROLLED
    for (u32 i = 0; i < whole; i += LANES) {
      for (u32 k = 0; k < LANES; k++)
        dots[k] = multiply_add(load(keys[k] + i), load(query + i), dots[k]);
    }
    for (u32 k = 0; k < LANES && rest; k++) {
      dots[k] += keep_first(load(keys[k] + whole) * load(query + whole), rest, 0.0f);
    }
    transpose(dots);
    for (u32 k = 1; k < LANES; k++) dots[0] += dots[k];
    store(scores + key, dots[0] * scale);
  }
}

// Lanes beyond the width gather sums that are thrown away.
INLINE void add_values(const Attention *self, const float *weights, Chunk chunk, float *sums,
                       u32 column, u32 vectors) {
  u32 stride = self->values.row_stride;
  const float *from = chunk.values + chunk.start * stride + column;
  Floats added[8] = {};
  ROLLED
  for (const float *end = weights + chunk.count; weights != end; weights++, from += stride) {
    Floats weight = load_copies(weights);
    UNROLLED
    for (u32 v = 0; v < vectors; v++)
      added[v] = now(multiply_add(load(from + v * LANES), weight, added[v]));
  }
  UNROLLED
  for (u32 v = 0; v < vectors; v++)
    store(sums + column + v * LANES, load(sums + column + v * LANES) + added[v]);
}

NOINLINE void attend_in_place(const Attention *self, Row *row, Chunk chunk) {
  alignas(16) Scores scores;
  score_in_place(self, row->query, chunk, scores);
  weigh(row, scores, chunk.start, chunk.count, self->value_width);
  u32 column = 0;
  for (; column + 8 * LANES <= self->value_width; column += 8 * LANES) {
    add_values(self, scores, chunk, row->sums, column, 8);
  }
  for (; column < self->value_width; column += 2 * LANES) {
    add_values(self, scores, chunk, row->sums, column, 2);
  }
}

INLINE u32 most_visible(const Row *rows, u32 count) {
  u32 most = 0;
  for (u32 row = 0; row < count; row++) most = MAX(most, rows[row].visible_keys);
  return most;
}

// Takes each chunk through all the rows while it is cached.
INLINE void attend(const Attention *self, Row *rows, u32 count, u32 item_rows, Chunk chunk) {
  for (u32 end = most_visible(rows, count); chunk.start < end; chunk.start += KEY_CHUNK) {
    for (u32 top = 0; top < count; top += item_rows) {
      u32 height = MIN(item_rows, count - top), visible = most_visible(rows + top, height);
      if (visible <= chunk.start) continue;
      chunk.count = MIN(KEY_CHUNK, visible - chunk.start);
      if (self->is_packed) {
        attend_packed(self, rows + top, height, chunk);
      } else {
        attend_in_place(self, rows + top, chunk);
      }
    }
  }
}

KERNEL(attention, Attention) {
  Row rows[SWEEP_ROWS];
  u32 item_rows = self->is_packed ? TILE_ROWS : 1,
      head_rows = self->query_count * self->group_heads;
  u32 head_items = divide_up(head_rows, item_rows);
  while (first < end) {
    u32 batch = first / head_items / self->key_heads, head = first / head_items % self->key_heads;
    u32 top = first % head_items * item_rows;
    u32 count = MIN(MIN(end - first, SWEEP_ROWS / item_rows) * item_rows, head_rows - top);
    for (u32 row = 0; row < count; row++) start_row(self, &rows[row], batch, head, top + row);
    Chunk chunk = {.keys = find_row(self->keys, batch, head, 0),
                   .values = find_row(self->values, batch, head, 0)};
    attend(self, rows, count, item_rows, chunk);
    for (u32 row = 0; row < count; row++) finish_row(self, &rows[row]);
    first += divide_up(count, item_rows);
  }
}
