// Integer types, and the ways that code is offered to the host.
#pragma once

#include <stdint.h>

typedef int8_t i8;
typedef uint8_t u8;
typedef int16_t i16;
typedef uint16_t u16;
typedef int32_t i32;
typedef uint32_t u32;
typedef int64_t i64;
typedef uint64_t u64;

// Arguments that are constant at the call, such as a tile's size, specialise an INLINE function.
#define INLINE static inline __attribute__((always_inline))
#define NOINLINE static __attribute__((noinline))
#define UNROLLED _Pragma("clang loop unroll(full)")
#define ROLLED _Pragma("clang loop unroll(disable) vectorize(disable)")
#define VECTORIZED _Pragma("clang loop vectorize(assume_safety) interleave_count(2)")

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define BIT_CAST(Type, value) __builtin_bit_cast(Type, value)
#define EXPORT(name) __attribute__((export_name(#name))) name

INLINE u32 divide_up(u32 count, u32 size) {
  return (count + size - 1) / size;
}

// Does the items from `first` up to `end` of one command. Items are independent of each other, and
// give the same result however they are grouped into calls.
typedef void Kernel(const void *arguments, u32 first, u32 end);

// Computes `count` elements from up to three arrays. `output` may be one of them.
typedef void Operation(void *output, const void *a, const void *b, const void *c, u32 count);

// The host finds functions by name, in a table that the linker gathers.
typedef struct {
  char name[28];
  u32 value;
} Symbol;

#define SYMBOL(name)                                                                      \
  __attribute__((used, retain, section("symbols"))) static const Symbol symbol_##name = { \
      #name, (u32)name}

// The host lays out `Arguments` from its twin in backends/wasm/_abi.py.
#define KERNEL(name, Arguments)                                       \
  INLINE void name##_body(const Arguments *self, u32 first, u32 end); \
  static void name(const void *arguments, u32 first, u32 end) {       \
    const Arguments copy = *(const Arguments *)arguments;             \
    name##_body(&copy, first, end);                                   \
  }                                                                   \
  SYMBOL(name);                                                       \
  INLINE void name##_body(const Arguments *self, u32 first, u32 end)
