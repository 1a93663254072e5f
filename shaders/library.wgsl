// What any kernel may use. A shader keeps only the declarations that it reaches.
// Loading, storing and arithmetic for every compute type are named `OPERATION_TYPE`.

#include "common.wgsl"
#include "encodings.wgsl"
#include "casts.wgsl"
#include "float32.wgsl"
#include "int32.wgsl"
#include "int64.wgsl"
#include "exponential.wgsl"
#include "logarithm.wgsl"
#include "trigonometry.wgsl"
