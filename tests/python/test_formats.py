"""From a GGUF tensor's bytes to a product. The C suites test each format's decoding."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kerndial

RANDOM = np.random.default_rng(0)


def q4_0(*shape):
    """Random blocks, and the weights that they stand for."""
    scales = RANDOM.uniform(-1, 1, (*shape[:-1], shape[-1] // 32, 1)).astype(np.float16)
    nibbles = RANDOM.integers(0, 256, (*scales.shape[:-1], 16), np.uint8)
    weights = (np.concatenate([nibbles & 15, nibbles >> 4], -1).astype(np.float32) - 8) * scales
    return np.concatenate([scales.view(np.uint8), nibbles], -1).reshape(*shape[:-1], -1), weights.reshape(shape)


def activations(*shape):
    """Quantizing these loses nothing."""
    x = RANDOM.integers(-127, 128, shape).astype(np.float32)
    x[..., ::32] = 127
    return x / 128


def test_the_formats_have_their_sizes():
    assert len(kerndial.formats()) == 27
    assert kerndial.formats()["q5_k"] == kerndial.Format("q5_k", 256, 176, (128, 32, 16), 0)


def test_a_weight_multiplies_and_gathers():
    (blocks, weights), x, bias = q4_0(5, 96), activations(2, 3, 96), np.arange(5, dtype=np.float32)
    blocks.flags.writeable = False  # as in a mapped file
    weight = kerndial.BlockWeight(blocks, "Q4_0")
    assert weight.shape == (5, 96)
    assert_allclose(weight.linear(x, bias=bias, act="relu"), np.maximum(x @ weights.T + bias, 0), atol=1e-3)
    assert weight.linear(x, dtype="f16").dtype == np.float16
    assert_array_equal(weight.gather(np.array([4, 0])), weights[[4, 0]])


def test_the_ops_take_batches_of_planes():
    (blocks, weights), x = q4_0(2, 5, 64), activations(3, 64)
    planes = kerndial.repack(blocks, format="q4_0")
    assert [plane.shape for plane in planes] == [(2, 5, 32), (2, 5, 0), (2, 5, 4)]
    y = kerndial.gemm_quant(*kerndial.quantize(x, per=32), *planes, format="q4_0", alpha=2)
    assert_allclose(y, 2 * x @ weights.swapaxes(1, 2), atol=1e-3)
    assert_array_equal(kerndial.gather_quant(*planes, np.array([1]), format="q4_0"), weights[:, 1:2])


@pytest.mark.parametrize("form", kerndial.formats().values(), ids=lambda form: form.name)
def test_blocks_come_back_bit_for_bit(form):
    blocks = RANDOM.integers(0, 256, (3, 2 * form.block_bytes), np.uint8)
    assert_array_equal(kerndial.BlockWeight(blocks, form.name).blocks(), blocks)


def test_a_codebook_reaches_both_ops():
    blocks = np.zeros((1, 66), np.uint8)
    blocks[0, :2] = np.array([8], np.float16).view(np.uint8)
    weight = kerndial.BlockWeight(blocks, "iq2_xxs", np.full(2048, 3, np.uint8))
    assert_array_equal(weight.gather(np.array([0])), np.full((1, 256), 3))
    assert_allclose(weight.linear(np.ones((1, 256), np.float32)), [[768]], rtol=1e-5)
    with pytest.raises(kerndial.Error, match="iq2_xxs needs it"):
        kerndial.BlockWeight(blocks, "iq2_xxs").gather(np.array([0]))


def test_bad_input_is_refused():
    blocks, _ = q4_0(5, 64)
    for call, words in [
        (lambda: kerndial.repack(blocks), "format is required"),
        (lambda: kerndial.repack(blocks, format="q4_0", to="blocks"), "codes and scales must be given"),
        (lambda: kerndial.BlockWeight(blocks, "Q4_K_M"), "unknown format 'Q4_K_M'; there are q8_0"),
        (lambda: kerndial.BlockWeight(blocks, "q8_0"), "whole blocks of 34 bytes"),
        (lambda: kerndial.BlockWeight(blocks, "q4_0").linear(activations(1, 96)), "row of 96 weights in q4_0"),
    ]:
        with pytest.raises(kerndial.Error, match=words):
            call()


def test_a_weight_works_on_pytorchs_tensors(device):
    torch = pytest.importorskip("torch")
    blocks, weights = (torch.from_numpy(each).to(device) for each in q4_0(5, 64))
    x, weight = torch.from_numpy(activations(3, 64)).to(device), kerndial.BlockWeight(blocks, "q4_0")
    torch.testing.assert_close(weight.linear(x), x @ weights.T, atol=1e-3, rtol=0)
    assert torch.equal(weight.blocks(), blocks)
