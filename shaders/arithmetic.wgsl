// Loading, storing and basic arithmetic for every compute type, as `OPERATION_TYPE`.

#include "encodings.wgsl"
#include "float32.wgsl"
#include "int32.wgsl"
#include "int64.wgsl"
