"""Comparisons that the tests of converted models share."""

from torch.testing import assert_close


def assert_near(got, expected):
    """Two int8 roundings cost about 1%."""
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    assert (got.float() - expected.float()).norm() <= 0.03 * expected.float().norm()


def assert_same(got, expected):
    assert_close(got, expected, rtol=0, atol=0)
