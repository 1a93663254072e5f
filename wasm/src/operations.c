// The element-wise operations that maps and reductions are made of, named `operation_type`.
#include "elementary.h"
#include "packed.h"

typedef u16 float16;
typedef float float32;
typedef i8 int8;
typedef u8 uint8;
typedef i32 int32;
typedef u32 uint32;
typedef i64 int64;
typedef u64 uint64;

#define OPERATION(name)                                                                  \
  static Operation name;                                                                 \
  SYMBOL(name);                                                                          \
  static void name(void *output, const void *first, [[maybe_unused]] const void *second, \
                   [[maybe_unused]] const void *third, u32 count)

#define UNARY(name, Input, Output, expression) \
  OPERATION(name) {                            \
    VECTORIZED                                 \
    for (u32 i = 0; i < count; i++) {          \
      Input a = ((const Input *)first)[i];     \
      ((Output *)output)[i] = expression;      \
    }                                          \
  }

#define BINARY(name, Input, Output, expression)                            \
  OPERATION(name) {                                                        \
    VECTORIZED                                                             \
    for (u32 i = 0; i < count; i++) {                                      \
      Input a = ((const Input *)first)[i], b = ((const Input *)second)[i]; \
      ((Output *)output)[i] = expression;                                  \
    }                                                                      \
  }

#define VECTOR_FUNCTION(name, function)                                    \
  OPERATION(name##_float32) {                                              \
    const float *from = first;                                             \
    float *to = output;                                                    \
    ROLLED                                                                 \
    for (i32 left = count; left > 0;                                       \
         left -= BUNDLE_LANES, from += BUNDLE_LANES, to += BUNDLE_LANES) { \
      store_bundle(to, function(load_bundle(from)), left);                 \
    }                                                                      \
  }

// Arithmetic is done in `Wrapping`, where overflow is defined.
#define OPERATIONS_OF_EVERY_TYPE(Type, Wrapping)                           \
  BINARY(add_##Type, Wrapping, Wrapping, a + b)                            \
  BINARY(sub_##Type, Wrapping, Wrapping, a - b)                            \
  BINARY(mul_##Type, Wrapping, Wrapping, (a * b))                          \
  UNARY(neg_##Type, Wrapping, Wrapping, -a)                                \
  BINARY(min_##Type, Type, Type, ((b < a) | (b != b)) ? b : a)             \
  BINARY(max_##Type, Type, Type, ((b > a) | (b != b)) ? b : a)             \
  BINARY(eq_##Type, Type, uint32, a == b)                                  \
  BINARY(ne_##Type, Type, uint32, a != b)                                  \
  BINARY(lt_##Type, Type, uint32, a < b)                                   \
  BINARY(le_##Type, Type, uint32, a <= b)                                  \
  OPERATION(select_##Type) {                                               \
    VECTORIZED                                                             \
    for (u32 i = 0; i < count; i++) {                                      \
      Type yes = ((const Type *)second)[i], no = ((const Type *)third)[i]; \
      ((Type *)output)[i] = ((const uint32 *)first)[i] ? yes : no;         \
    }                                                                      \
  }

static u64 wrapping_pow(u64 base, u64 power, bool is_signed) {
  if (is_signed && (i64)power < 0 && base != 1 && (i64)base != -1) return 0;
  u64 result = 1;
  for (; power; power >>= 1, base *= base) {
    if (power & 1) result *= base;
  }
  return result;
}

#define IS_SIGNED(Type) ((Type)(-1) < 0)

// Dividing by zero, or the minimum by -1, would trap.
#define OPERATIONS_OF_INTEGERS(Type, Wrapping, saturate)                \
  OPERATIONS_OF_EVERY_TYPE(Type, Wrapping)                              \
  UNARY(abs_##Type, Type, Wrapping, a < 0 ? -(Wrapping)a : (Wrapping)a) \
  BINARY(div_##Type, Type, Type,                                        \
         b == 0                               ? 0                       \
         : IS_SIGNED(Type) && b == (Type)(-1) ? (Type)(-(Wrapping)a)    \
                                              : a / b)                  \
  BINARY(pow_##Type, Type, Type, wrapping_pow(a, b, IS_SIGNED(Type)))   \
  UNARY(float32_to_##Type, float32, Type, saturate(a))                  \
  UNARY(Type##_to_float32, Type, float32, a)

OPERATIONS_OF_INTEGERS(int32, uint32, __builtin_wasm_trunc_saturate_s_i32_f32)
OPERATIONS_OF_INTEGERS(uint32, uint32, __builtin_wasm_trunc_saturate_u_i32_f32)
OPERATIONS_OF_INTEGERS(int64, uint64, __builtin_wasm_trunc_saturate_s_i64_f32)
OPERATIONS_OF_INTEGERS(uint64, uint64, __builtin_wasm_trunc_saturate_u_i64_f32)

OPERATIONS_OF_EVERY_TYPE(float32, float32)
BINARY(div_float32, float32, float32, a / b)
BINARY(pow_float32, float32, float32, scalar_pow(a, b))
OPERATION(sin_float32) {
  sines(output, first, count, 0);
}
OPERATION(cos_float32) {
  sines(output, first, count, 1);
}
UNARY(tan_float32, float32, float32, scalar_tan(a))
VECTOR_FUNCTION(abs, magnitude)
VECTOR_FUNCTION(sqrt, __builtin_elementwise_sqrt)
VECTOR_FUNCTION(floor, __builtin_elementwise_floor)
VECTOR_FUNCTION(ceil, __builtin_elementwise_ceil)
VECTOR_FUNCTION(round_even, __builtin_elementwise_roundeven)
VECTOR_FUNCTION(exp, vector_exp)
VECTOR_FUNCTION(expm1, vector_expm1)
VECTOR_FUNCTION(log, vector_log)
VECTOR_FUNCTION(log1p, vector_log1p)
VECTOR_FUNCTION(tanh, vector_tanh)
VECTOR_FUNCTION(sigmoid, vector_sigmoid)
VECTOR_FUNCTION(erf, vector_erf)
VECTOR_FUNCTION(gelu, vector_gelu)
VECTOR_FUNCTION(half_gelu, vector_half_gelu)
VECTOR_FUNCTION(silu, vector_silu)
VECTOR_FUNCTION(hard_swish, vector_hard_swish)

#define CONVERSIONS_BETWEEN(A, B) \
  UNARY(A##_to_##B, A, B, a)      \
  UNARY(B##_to_##A, B, A, a)

CONVERSIONS_BETWEEN(int8, int32)
CONVERSIONS_BETWEEN(uint8, uint32)
CONVERSIONS_BETWEEN(int32, uint32)
CONVERSIONS_BETWEEN(int32, int64)
CONVERSIONS_BETWEEN(int32, uint64)
CONVERSIONS_BETWEEN(uint32, int64)
CONVERSIONS_BETWEEN(uint32, uint64)
CONVERSIONS_BETWEEN(int64, uint64)

INLINE void quantize(i32 *codes, const float *x, const float *scales, const i32 *zero_points,
                     u32 count, float lowest) {
  ROLLED
  for (u32 i = 0; i < count; i += LANES) {
    Floats steps = __builtin_elementwise_roundeven(load(x + i) / load(scales + i));
    Floats code = (steps == steps ? steps : 0.0f) + to_floats(load_ints(zero_points + i));
    code = clamp(code, hoisted(lowest), hoisted(lowest + 255)) + hoisted(ROUNDER);
    Ints whole = BIT_CAST(Ints, code) - BIT_CAST(Ints, hoisted(ROUNDER));
    store_first((float *)codes + i, BIT_CAST(Floats, whole), count - i);
  }
}

OPERATION(quantize_int8) {
  quantize(output, first, second, third, count, -128);
}

OPERATION(quantize_uint8) {
  quantize(output, first, second, third, count, 0);
}

OPERATION(float16_to_float32) {
  ROLLED
  for (u32 i = 0; i < count; i += LANES) {
    store_first((float *)output + i, load_float16((const float16 *)first + i), count - i);
  }
}

INLINE float16 round_to_half(float x) {
  i32 size = BIT_CAST(i32, x) & 0x7fffffff;
  i32 normal = (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13;
  i32 subnormal = BIT_CAST(i32, __builtin_fabsf(x) + 0.5f) - 0x3f000000;  // the sum rounds it
  i32 bits = x != x ? 0x7e00 : size < 0x38800000 ? subnormal : MIN(normal, 0x7c00);
  return bits | (BIT_CAST(u32, x) >> 16 & 0x8000);
}

UNARY(float32_to_float16, float32, float16, round_to_half(a))
