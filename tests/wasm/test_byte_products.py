"""Products whose weights nearly all fit 7 bits, which relaxed SIMD multiplies as bytes."""

import numpy as np
import pytest
import wasmtime
from hypothesis import given, settings
from hypothesis import strategies as st

import nnapi
from nnapi.backends import BackendOptions
from nnapi.backends.wasm import _backend
from nnapi.backends.wasm._engine import engine_config
from support.wasm import Case
from support.wasm_integers import check, forms, operands, scalar

GROUPS = "matmul_byte_groups_integer"


@pytest.fixture(scope="module", autouse=True)
def groups_on_any_processor():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_backend, "_GROUPS_BYTES", True)
        yield


@settings(max_examples=16)
@given(
    rows=st.sampled_from([2, 4, 8, 171]),
    depth=st.sampled_from([32, 37, 50, 1283]),
    columns=st.sampled_from([3, 24, 70]),
    lowest=st.sampled_from([0, 64, 128]),
    form=forms,
)
def test_weights_that_fit_seven_bits_but_for_outliers(
    wasm_context, rows, depth, columns, lowest, form
):
    case, limits = Case(wasm_context), np.iinfo(form[2])
    codes = limits.min + lowest + case.integers(0, 128, (depth, columns))
    outliers = case.integers(0, codes.size, codes.size // 500)
    codes.flat[outliers] = case.integers(limits.min, limits.max + 1, outliers.shape)
    w_codes = case.given(codes.astype(form[2]), constant=True)
    x, w = operands(case, (rows, depth), (depth, columns), form, w_codes)
    check(case, x @ w, form, "matmul_bytes_integer")


def test_more_outliers_in_one_block_than_are_noted_at_a_time(wasm_context):
    case, form = Case(wasm_context), ("uint8", True, "int8", "uint8")
    limits = np.iinfo(form[2])
    codes = limits.min + 64 + case.integers(0, 128, (320, 1536))
    codes[:, 5:7] = limits.max
    w_codes = case.given(codes.astype(form[2]), constant=True)
    x, w = operands(case, (7, 320), (320, 1536), form, w_codes)
    check(case, x @ w, form, "matmul_bytes_integer")


def bell_curve(shape, spread=19):
    """As `reduce_range` makes of trained weights: a few groups are too heavy for 16 bits."""
    return np.random.default_rng(0).normal(0, spread, shape).round().clip(-64, 64).astype(int)


@settings(max_examples=16)
@given(
    rows=st.sampled_from([2, 3, 4, 11, 171]),
    depth=st.sampled_from([32, 48, 1296]),
    columns=st.sampled_from([19, 24, 70]),
    middle=st.sampled_from([64, 128, 191]),
    form=forms,
)
def test_small_weights_are_summed_in_groups(wasm_context, rows, depth, columns, middle, form):
    case = Case(wasm_context)
    codes = np.iinfo(form[2]).min + middle + bell_curve((depth, columns))
    w_codes = case.given(codes.astype(form[2]), constant=True)
    x, w = operands(case, (rows, depth), (depth, columns), form, w_codes)
    check(case, x @ w, form, GROUPS)


def check_sums_at_the_limit_of_16_bits(context):
    """Each special column repeats a pair of weights, which meets the highest and lowest codes."""
    case, weights = Case(context), bell_curve((320, 1024), spread=8)
    pairs = [(31, 32), (32, 32), (32, 33), (63, 63), (64, 0), (127, 127), (-31, 32), (-64, 63)]
    for number, pair in enumerate([*pairs, *np.negative(pairs)]):
        weights[:, 1 + 2 * number] = np.resize(pair, 320)
    rows = [[0], [255], [0, 255], [255, 0], [0, 0, 255, 255], [128]]
    codes = case.given(np.uint8([np.resize(row, 320) for row in rows]))
    one, builder = scalar(case, 2, 1), case.builder
    x = builder.dequantize_linear(codes, one, scalar(case, 2, 3, "uint8"))
    w_codes = case.given(weights.astype(np.int8), constant=True)
    case.check(x @ builder.dequantize_linear(w_codes, one, scalar(case, 2, 0, "int8")), GROUPS)


def test_sums_at_the_limit_of_16_bits(wasm_context):
    check_sums_at_the_limit_of_16_bits(wasm_context)


def test_arms_reading_of_relaxed_simd_gives_the_same_sums(monkeypatch, tmp_path):
    """wasmtime's deterministic mode reads both operands as signed, where x86 reads one."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))  # native code for this engine is no use
    config = engine_config()
    config.wasm_relaxed_simd_deterministic = True
    backend = _backend.WasmBackend(BackendOptions(), wasmtime.Engine(config))
    with nnapi.MLContext("wasm", backend) as context:
        assert context.info["variant"] == "relaxed-simd-threads"
        check_sums_at_the_limit_of_16_bits(context)


@pytest.mark.parametrize(
    ("depth", "spread", "is_wanted"), [(40, 19, True), (64, 28, True), (64, 19, False)]
)
def test_other_products_are_not_summed_in_groups(case, monkeypatch, depth, spread, is_wanted):
    monkeypatch.setattr(_backend, "_GROUPS_BYTES", is_wanted)
    form = ("uint8", True, "int8", "")
    w_codes = case.given(bell_curve((depth, 64), spread).clip(-64, 63).astype(np.int8), True)
    x, w = operands(case, (7, depth), (depth, 64), form, w_codes)
    check(case, x @ w, form, "matmul_bytes_integer")
