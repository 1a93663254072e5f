#include "weights.h"

// The whole words that hold a region.
typedef struct {
  u32 first, end;
  Panels panels;
} Cover;

INLINE Cover cover(Region region, u32 steps_a_word, float *scratch) {
  u32 first = region.start / steps_a_word,
      end = divide_up(region.start + region.depth, steps_a_word);
  u32 word_size = steps_a_word * PANEL_WIDTH;
  return (Cover){first, end, {scratch - first * word_size, (end - first) * word_size}};
}

INLINE float *find_decoded(Cover words, u32 column, float *scratch) {
  return scratch + column / PANEL_WIDTH * words.panels.stride + column % PANEL_WIDTH;
}

INLINE Panels decode_floats(const Weights *shared, Region region, float *scratch, u32 bits) {
  const Weights weights = *shared;
  Cover words = cover(region, 32 / bits, scratch);
  fetch_words(&weights, region, words.first, words.end);
  u32 block = words.first / weights.block_words;
  ROLLED
  for (u32 column = 0; column < region.columns; column += LANES) {
    const i32 *from = find_words(&weights, region.column + column) + words.first * PANEL_WIDTH;
    float *to = find_decoded(words, column, scratch);
    u32 index = first_block(&weights, region.column + column) + block * PANEL_WIDTH;
    u32 block_end = block * weights.block_words;
    ROLLED
    for (u32 word = words.first; word < words.end; index += PANEL_WIDTH) {
      Floats scales = load_scales(&weights, index);
      Ints zero_points = load_zero_points(&weights, index);
      block_end = MIN(block_end + weights.block_words, words.end);
      ROLLED
      for (; word < block_end; word++, from += PANEL_WIDTH, to += 32 / bits * PANEL_WIDTH) {
        Ints codes = load_ints(from);
        UNROLLED
        for (u32 i = 0; i < 32 / bits; i++) {
          store(to + i * PANEL_WIDTH, decode_weight(codes, zero_points, bits, i) * scales);
        }
      }
    }
  }
  return words.panels;
}

// Two steps of a panel from each of its `words`.
INLINE void widen_words(const i32 *from, float *to, u32 words, Floats (*widen)(Ints)) {
  UNROLLED
  for (u32 i = 0; i < words * PANEL_WIDTH; i += LANES) {
    Ints halves = load_ints(from + i);
    float *first = to + i + i / PANEL_WIDTH * PANEL_WIDTH;
    store(first, widen(halves << 16));
    store(first + PANEL_WIDTH, widen(halves));
  }
}

// float16 without scales. Nearly all weights are normal numbers, which take half the work.
static Panels decode_halves(const Weights *weights, Region region, float *scratch) {
  enum { STEP = 2 };  // words
  Cover words = cover(region, 2, scratch);
  fetch_words(weights, region, words.first, words.end);
  ROLLED
  for (u32 column = 0; column < region.columns; column += PANEL_WIDTH) {
    const i32 *from = find_words(weights, region.column + column) + words.first * PANEL_WIDTH;
    float *to = find_decoded(words, column, scratch);
    u32 left = words.end - words.first;
    ROLLED
    for (; left >= STEP; left -= STEP, from += STEP * PANEL_WIDTH, to += 2 * STEP * PANEL_WIDTH) {
      if (are_normal_halves(from, STEP * PANEL_WIDTH)) {
        widen_words(from, to, STEP, widen_normal_upper_half);
      } else {
        widen_words(from, to, STEP, widen_upper_half);
      }
    }
    if (left) widen_words(from, to, 1, widen_upper_half);
  }
  return words.panels;
}

Panels decode_float_panels(const Weights *weights, Region region, float *scratch) {
  switch (weights->bits) {
    case 16:
      if (!weights->scales) return decode_halves(weights, region, scratch);
      return decode_floats(weights, region, scratch, 16);
    case 8:
      return decode_floats(weights, region, scratch, 8);
    case 4:
      return decode_floats(weights, region, scratch, 4);
    default:
      return decode_floats(weights, region, scratch, 2);
  }
}

Panels decode_pair_panels(const Weights *weights, Region region, float *scratch) {
  Cover words = cover(region, 2, scratch);
  fetch_words(weights, region, words.first, words.end);
  ROLLED
  for (u32 column = 0; column < region.columns; column += LANES) {
    const i32 *from = find_words(weights, region.column + column) + words.first * PANEL_WIDTH;
    float *to = find_decoded(words, column, scratch);
    Ints offsets = pair_offsets(weights, region.column + column), pairs[2];
    ROLLED
    for (u32 word = words.first; word < words.end; word++) {
      decode_pairs(load_ints(from), offsets, pairs);
      store_ints(to, pairs[0]);
      store_ints(to + PANEL_WIDTH, pairs[1]);
      from += PANEL_WIDTH;
      to += 2 * PANEL_WIDTH;
    }
  }
  return words.panels;
}

// The rows of an embedding are columns here, so that a product can share them.
typedef struct {
  Weights table;
  const u32 *indices;
  float *output;
  u32 depth;
} Lookup;

// An item is one index.
KERNEL(lookup, Lookup) {
  enum { STRETCH = 512 };
  float scratch[PANEL_WIDTH * (STRETCH + DECODED_MARGIN)];
  for (u32 item = first; item < end; item++) {
    u32 column = self->indices[item], within = column % PANEL_WIDTH;
    float *to = self->output + item * self->depth;
    for (u32 start = 0; start < self->depth; start += STRETCH) {
      Region region = {column - within, within + 1, start, MIN(STRETCH, self->depth - start)};
      const float *from = decode_float_panels(&self->table, region, scratch).first + within;
      ROLLED
      for (u32 i = start; i < start + region.depth; i++) to[i] = from[i * PANEL_WIDTH];
    }
  }
}
