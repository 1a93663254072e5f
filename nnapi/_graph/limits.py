"""The sizes past which a graph is refused, on every backend."""

MAX_RANK = 8
MAX_DIMENSION = 2**31 - 1
MAX_TENSOR_BYTES = 2**31 - 1
MAX_TENSOR_COUNT = 8192  # inputs of a concat, outputs of a split
MAX_NODES = 500_000
MAX_RECURRENT_STEPS = 32_768  # gru and lstm are unrolled
MAX_UNROLLED_STEPS = 131_072  # of all those in a graph, in each direction
MAX_RESAMPLED_SIZE = 2**26  # along an axis, since each position has an entry in a table
