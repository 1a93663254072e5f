"""Sizes that affect speed alone. Times are rough estimates for one core, in nanoseconds."""

# Threads
MOST_DEFAULT_THREADS = 16
SPINS = 400_000  # looks at a flag before a waiting thread sleeps
SPINS_WHEN_OVERSUBSCRIBED = 2_000
SMALLEST_SHARED_STEP = 20_000  # anything quicker is not worth waking a worker for
SMALLEST_PIECE = 3_000  # of a step, that a thread takes at once
LONGEST_CALL = 40_000_000  # Python sees Ctrl-C only between calls into the module
FEWEST_ITEMS_A_COMMAND = 16  # however long they take, so that threads have some to share

# Costs
MULTIPLY_ADD = 0.05  # in the micro-kernel
SIMPLE_ELEMENT = 0.2  # moved, added or compared
HARD_ELEMENT = 2.0  # through exp and the like
ITEM_OVERHEAD = 20.0  # to find a tile, a row or a window

# Products
B_BLOCK_BYTES = 128 << 10  # well inside the second cache
FEWEST_BLOCKS = 2
NARROWEST_BLOCK = 32  # columns
ROUNDED_BLOCK = 64  # columns
FEWEST_DECODING_ITEMS = 12  # with narrow weights; more share better, but decode more often
MOST_OUTLIERS = 0.005  # the share of 8-bit weights that may lie outside 7 bits, for byte products
MOST_HEAVY_HALVES = 0.02  # the share of sums that 16 bits may be too few for, to sum in groups
SHALLOWEST_BYTE_PRODUCT = 32  # shallower ones spend more on their zero points than they gain
DEEPEST_ROW = 1 << 14  # for kernels that sum it in one pass
FEWEST_CHANNELS_IN_PLACE = 16  # with fewer, a convolution copies its patches

# Depthwise convolutions whose input is copied out first
LARGEST_MULTIPLIER = 8  # filters a channel; with more, a product is as quick
MOST_SPREAD = 5  # the size of the copy, in outputs

# Winograd
WINOGRAD_FEWEST_CHANNELS = 32
WINOGRAD_FEWEST_TILES = {4: 32, 2: 16}  # by tile size; fewer do not repay the larger weights
WINOGRAD_SLAB_BYTES = 4 << 20  # of transformed input and output at a time
WINOGRAD_FEWEST_SLAB_TILES = 64
WINOGRAD_TILE_CHECK = 300.0  # to look for an outlier
WINOGRAD_1D_FEWEST_TILES = 40  # fewer do not repay transforming the filter in each run
WINOGRAD_1D_TRANSFORMS = 192  # their cost for one channel of a tile, in multiplications
WINOGRAD_1D_MOST_WORK = 0.9  # as a share of the direct method's

# Attention
FEWEST_ROWS_TO_PACK_KEYS = 12  # queries times the heads of a group

# Maps
MAP_TILE_ELEMENTS = 1024
MAP_TILE_BYTES = 24 << 10  # for all of a tile's values, inside the first cache
TRANSPOSED_TILE_ROWS = 32
