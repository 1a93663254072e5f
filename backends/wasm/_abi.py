"""The structs and constants of wasm/src, which explains them. A test keeps the two alike.

Every field is one 32-bit word, or another struct.
"""

from typing import NamedTuple, TypeAlias

from nnapi._compiler.view import View
from nnapi.backends._packing import Packing

PANEL_WIDTH = 8
TILE_ROWS = 5
MAX_PASS_DEPTH = 640
MAX_BLOCK_COLUMNS = 640
MAP_SCRATCH_BYTES = 65536
FOLD_WIDTH = 256
SCAN_WIDTH = 64
INDEXING_WIDTH = 1024
MAX_THREADS = 256
CHANNEL_MULTIPLE = 4
TILES_PER_SWEEP = 32
MAX_DEEP_BLOCK_COLUMNS = 64
DECODED_WORDS = 43008
DECODED_MARGIN = 32
GROUP_WORDS = 4
MIDDLE_SEVEN = 64
MOST_GROUP_WEIGHT = 254
RANGE_CHUNK = 4096
RUN_LENGTH = 32
RUN_SIZE = 10
ROUNDED_TILE_ROWS = 4
MAX_INTEGER_TAPS = 64
LINE_TILE = 4
LINE_POINTS = 7
MAX_TAP_GROUPS = 4
MAX_RUN_TILES = 20
LINE_CHUNK = 128

# To the first element. A view of a buffer that the program does not know is the step's scratch.
Pointer: TypeAlias = View | Packing | None
Function: TypeAlias = str | None  # by its name in the binaries' table of symbols
Struct: TypeAlias = "tuple[Field, ...]"
Field: TypeAlias = "int | float | Pointer | Function | Struct | list[Field]"  # a list is pointed to


class Command(NamedTuple):
    kernel: Function
    arguments: list[Field]
    first: int
    end: int
    grain: int


class Axis(NamedTuple):
    input_size: int
    output_size: int
    taps: int
    stride: int
    dilation: int
    padding: int


class Window(NamedTuple):
    y: Axis
    x: Axis
    channels: int


class Epilogue(NamedTuple):
    bias: Pointer
    residual: Pointer
    gate: Pointer
    scale: float
    low: float
    high: float
    activation: Function


class Strides(NamedTuple):
    outer: int
    inner: int
    row: int


class Patches(NamedTuple):
    window: Window
    group_channels: int
    mode: int


class Weights(NamedTuple):
    words: Pointer
    bits: int
    column_words: int
    block_words: int
    blocks: int = 1
    scales: Pointer = None
    has_half_scales: bool = False
    zero_points: Pointer = None
    zero_point: int = 0


class Lookup(NamedTuple):
    table: Weights
    indices: Pointer
    output: Pointer
    depth: int


class Quantization(NamedTuple):
    parameters: Pointer
    is_signed: bool


class Rescaling(NamedTuple):
    input: Quantization
    item_size: int
    is_signed: bool
    zero_point: int


class Recoding(NamedTuple):
    input: Pointer
    output: Pointer
    quantization: Quantization
    is_float: bool
    columns: int
    row_stride: int


class Rounding(NamedTuple):
    input: Pointer
    output: Pointer
    row_runs: int
    row_stride: int


class Extremes(NamedTuple):
    input: Pointer
    output: Pointer
    size: int


class Product(NamedTuple):
    inner_batches: int
    rows: int
    columns: int
    depth: int
    block_columns: int
    pass_depth: int
    item_tiles: int
    row_step: int
    patches: list[Field] | None
    rescaling: list[Field] | None
    a: Pointer
    b: Weights
    output: Pointer
    a_strides: Strides
    output_strides: Strides
    residual_strides: Strides
    b_strides: Strides
    bias_strides: Strides
    epilogue: Epilogue


class ByteProduct(NamedTuple):
    product: Product
    lowest: int
    in_groups: int


class Depthwise(NamedTuple):
    input: Pointer
    filter: Pointer
    output: Pointer
    window: Window
    epilogue: Epilogue


class IntegerDepthwise(NamedTuple):
    input: Pointer
    filter: Pointer
    zero_points: Pointer
    scales: Pointer
    output: Pointer
    window: Window
    rescaling: Rescaling
    epilogue: Epilogue


class Transform(NamedTuple):
    pixels: Pointer
    planes: Pointer
    plane_stride: int
    first_tile: int
    window: Window


class OutputTransform(NamedTuple):
    transform: Transform
    epilogue: Epilogue


class Peaks(NamedTuple):
    input: Pointer
    peaks: Pointer
    channels: int


class Repair(NamedTuple):
    input: Pointer
    peaks: Pointer
    filter: Pointer
    output: Pointer
    tile: int
    output_channels: int
    window: Window
    epilogue: Epilogue


class LineConvolution(NamedTuple):
    direct: Product
    transformed: Pointer
    runs: int
    run_tiles: int
    block_columns: int
    chunk_channels: int


class Heads(NamedTuple):
    data: Pointer
    batch_stride: int
    head_stride: int
    row_stride: int


class Attention(NamedTuple):
    queries: Heads
    keys: Heads
    values: Heads
    mask: Heads
    output: Heads
    key_heads: int
    group_heads: int
    query_count: int
    key_count: int
    width: int
    value_width: int
    scale: float
    is_causal: bool
    zeroes_nan: bool
    is_packed: bool


class Plane(NamedTuple):
    data: Pointer | list[Field]
    row_stride: int
    column_stride: int


class Operand(NamedTuple):
    first_tile: Plane
    steps: list[Field]
    item_size: int
    scratch_offset: int
    is_uniform: bool


class Instruction(NamedTuple):
    operation: Function
    slots: tuple[int, ...]  # three
    scratch_offset: int


class Map(NamedTuple):
    axis_count: int
    grid: list[Field]
    rows: int
    columns: int
    tile_rows: int
    tile_columns: int
    output: Operand
    input_count: int
    inputs: list[Field]
    instruction_count: int
    instructions: list[Field]


class Combiner(NamedTuple):
    combine: Function
    item_size: int
    is_mean: bool


class Reduce(NamedTuple):
    how: Combiner
    input: Pointer
    output: Pointer
    size: int
    inner: int


class Pool(NamedTuple):
    how: Combiner
    input: Pointer
    output: Pointer
    window: Window


class Scan(NamedTuple):
    input: Pointer
    output: Pointer
    size: int
    inner: int
    is_exclusive: bool
    is_reversed: bool


class Search(NamedTuple):
    input: Pointer
    output: Pointer
    size: int
    inner: int


class Indexing(NamedTuple):
    table: Pointer
    picks: Pointer
    item_size: int
    size: int
    pick_count: int
    inner: int
    indices: Pointer
    index_strides: tuple[int, ...]  # three


class Accumulation(NamedTuple):
    combine: Function
    table: Pointer
    updates: Pointer
    indices: Pointer
    pick_count: int
    inner: int


class Softmax(NamedTuple):
    input: Pointer
    output: Pointer
    size: int


class Normalize(NamedTuple):
    input: Pointer
    output: Pointer
    size: int
    epsilon: float
    is_centred: bool
    scale: Pointer
    bias: Pointer
