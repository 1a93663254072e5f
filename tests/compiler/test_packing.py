import numpy as np

from nnapi._compiler.view import View
from nnapi.backends._packing import Copy, Packing

MATRIX = np.arange(200 * 10, dtype=np.float32).reshape(200, 10)


def test_a_constant_as_it_is_is_not_copied():
    assert np.shares_memory(Packing.whole(View.holding(MATRIX).buffer).array(), MATRIX)


def test_a_transposed_view_is_packed_in_row_major_order():
    transposed = Packing.of(View.holding(MATRIX).permute((1, 0)))
    np.testing.assert_array_equal(transposed.array(), MATRIX.T)


def test_what_no_copy_writes_is_zero():
    source = View.holding(MATRIX)
    copies = Copy(source.slice(1, 0, 8), (8, 1)), Copy(source.slice(1, 8, 2), (8, 1), 1600, 0.5)
    packed = np.full((2, 200, 8), np.nan, np.float32)
    Packing("float32", packed.shape, copies).fill(packed)
    np.testing.assert_array_equal(
        packed, [MATRIX[:, :8], np.pad(MATRIX[:, 8:] / 2, [(0, 0), (0, 6)])]
    )


def test_a_mix_multiplies_what_was_copied():
    copies = Packing.of(View.holding(MATRIX).slice(0, 0, 2)).copies
    mixed = Packing("float32", (3, 10), copies, mix=((1, 0), (1, 1), (0, -2)))
    np.testing.assert_array_equal(mixed.array(), [MATRIX[0], MATRIX[0] + MATRIX[1], -2 * MATRIX[1]])


def test_keys_tell_layouts_apart():
    source = View.holding(MATRIX)
    assert Packing.of(source).key == Packing.of(source).key
    assert Packing.of(source).key != Packing.of(source.permute((1, 0))).key
