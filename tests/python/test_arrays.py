"""Arrays of every kind are borrowed as they are, or refused with the reason."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kerndial

GRID = np.arange(24, dtype=np.float32).reshape(4, 6)


class Foreign:
    """A tensor of some other library."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class Legacy(Foreign):
    """One from before DLPack 1."""

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


def frozen(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize("kind", [np.asarray, Foreign, Legacy])
@pytest.mark.parametrize("x", [GRID, GRID.T, GRID[1:, 1::2], GRID[:0], GRID[::-1][:1], GRID.astype(np.float16)])
def test_any_layout_is_read_right(kind, x):
    assert_array_equal(kerndial.reduce(kind(x)), x.sum(-1, keepdims=True))


@pytest.mark.parametrize("kind", [np.asarray, Foreign, Legacy])
def test_an_output_is_written_where_it_lies_and_then_let_go(kind):
    whole = np.zeros((2, 4), np.float32)
    part = whole[:, 1:3]
    references = sys.getrefcount(part)
    kerndial.softmax(kind(part), kind(part))
    assert_allclose(whole, [[0, 0.5, 0.5, 0]] * 2)
    assert sys.getrefcount(part) == references


@pytest.mark.parametrize("kind", [np.asarray, Foreign])
def test_a_read_only_array_is_an_input_but_no_output(kind):
    if kind is Foreign and np.lib.NumpyVersion(np.__version__) < "2.1.0":
        pytest.skip("this NumPy cannot export a read-only array")
    x = frozen(GRID.copy())
    assert_array_equal(kerndial.reduce(kind(x), op="max"), x[:, -1:])
    with pytest.raises(kerndial.Error, match="the output y is read-only"):
        kerndial.softmax(GRID, kind(x))


def holding_grid(array):
    array[...] = GRID
    return array


@pytest.mark.parametrize(
    ("x", "reason"),
    [
        (GRID[::-1, ::-2], "has a negative stride"),
        (holding_grid(np.zeros((4, 6), "f4,i1")["f0"]), "is not aligned"),
        (holding_grid(np.zeros(97, np.uint8)[1:].view(np.float32).reshape(4, 6)), "is not aligned"),
        (np.float32(3), "is a scalar"),
    ],
)
def test_a_layout_beyond_the_abi_is_an_input_but_no_output(x, reason):
    assert_array_equal(kerndial.elementwise(x, op="copy"), x)
    with pytest.raises(kerndial.Error, match=f"the output y {reason}"):
        kerndial.elementwise(x.copy(), out=x, op="copy")


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (GRID.astype(np.float64), "x has dtype float64"),
        (GRID.astype(GRID.dtype.newbyteorder()), "native byte order"),
        (GRID.astype(np.int32), "softmax: x"),
        (Foreign(GRID[::-1]), "negative stride"),
        (np.zeros((1,) * 9, np.float32), "rank 9"),
        (np.ma.masked_less(GRID, 3), "mask would be ignored"),
        (Foreign(GRID.astype(np.complex64)), "x has dtype"),
    ],
)
def test_what_cannot_be_borrowed_is_refused(x, message):
    with pytest.raises(kerndial.Error, match=message):
        kerndial.softmax(x)


def test_a_list_is_no_array():
    with pytest.raises(TypeError, match="x has type list"):
        kerndial.softmax([1.0, 2.0])


def test_arrays_on_two_devices_are_refused():
    class OnGpu(Foreign):
        def __dlpack__(self, **_):
            return self.array.__dlpack__()

        def __dlpack_device__(self):
            return 10, 1

    with pytest.raises(kerndial.Error, match="mask is on hip:1, but the context is on cpu"):
        kerndial.softmax(GRID, mask=OnGpu(GRID))
