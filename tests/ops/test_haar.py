import pytest
import torch

from tests.ops.cases import (
    assert_all_close,
    assert_same_function,
    non_contiguous,
    normal,
    output_and_gradients,
)
from wdc_sparsercnn import ops
from wdc_sparsercnn.ops import reference

SIZES = [(4, 6), (5, 7), (4, 3), (1, 1), (1, 6)]
each_implementation = pytest.mark.parametrize("module", [ops, reference], ids=["kernel", "reference"])


def all_bands(module):
    return lambda x: torch.cat(module.haar_dwt(x), -1)


def inverse(module, height, width):
    return lambda low, high, residual=None: module.haar_idwt(low, high, height, width, residual)


@each_implementation
def test_a_block_worked_out_by_hand(module):
    x = torch.tensor([[1.0, 2.0], [4.0, 8.0]]).view(1, 2, 2, 1).expand(1, 2, 2, 3)
    assert all_bands(module)(x).view(4, 3).T.tolist() == [[7.5, -4.5, -2.5, 1.5]] * 3


@each_implementation
@pytest.mark.parametrize(("height", "width"), SIZES)
def test_equals_pytorch_wavelets(module, height, width):
    wavelets = pytest.importorskip("pytorch_wavelets")

    def their_bands(x):
        low, (high,) = wavelets.DWTForward(J=1, wave="haar", mode="zero")(x.permute(0, 3, 1, 2))
        return torch.cat([low, *high.unbind(2)], 1).permute(0, 2, 3, 1)

    def their_inverse(low, high):
        bands = low.permute(0, 3, 1, 2), [high.unflatten(3, (3, -1)).permute(0, 4, 3, 1, 2)]
        return wavelets.DWTInverse(wave="haar", mode="zero")(bands).permute(0, 2, 3, 1)[:, :height, :width]

    assert_same_function(all_bands(module), their_bands, [normal(2, height, width, 3)])
    bands = normal(2, (height + 1) // 2, (width + 1) // 2, 12).split([3, 9], -1)
    assert_same_function(inverse(module, height, width), their_inverse, bands)


@each_implementation
@pytest.mark.parametrize(("height", "width"), SIZES)
def test_inverts_exactly(module, height, width):
    x = (100 * normal(2, height, width, 3)).round()  # integers, so that no sum is rounded
    assert torch.equal(module.haar_idwt(*module.haar_dwt(x), height, width), x)


@pytest.mark.parametrize(("channels", "dtype"), [(3, torch.float32), (32, torch.bfloat16)])
@pytest.mark.parametrize(("height", "width"), [(4, 6), (5, 7)])
def test_equals_the_reference_on_non_contiguous_inputs(channels, dtype, height, width):
    def check(function, oracle, inputs):
        # In half precision the reference rounds at every step, so it is run in fp32 and rounded once.
        expected = output_and_gradients(lambda *x: oracle(*(t.float() for t in x)).to(dtype), inputs)
        assert_all_close(output_and_gradients(function, inputs), expected)

    x = non_contiguous(normal(2, height, width, channels).to(dtype))
    bands = normal(2, (height + 1) // 2, (width + 1) // 2, 4 * channels, seed=1).to(dtype)
    low, high = bands.split([channels, 3 * channels], -1)
    check(all_bands(ops), all_bands(reference), [x])
    check(inverse(ops, height, width), inverse(reference, height, width), [low, high, x])


def test_gradient_through_one_band_only():
    assert_same_function(lambda x: ops.haar_dwt(x)[0], lambda x: reference.haar_dwt(x)[0], [normal(1, 3, 4, 3)])


@each_implementation
def test_empty_batch(module):
    x = normal(0, 5, 4, 3)
    results = output_and_gradients(lambda x: module.haar_idwt(*module.haar_dwt(x), 5, 4), [x])
    assert [result.shape for result in results] == [x.shape, x.shape]


@pytest.mark.parametrize(
    "call",
    [
        pytest.param(lambda x, low, high: ops.haar_dwt(x[0]), id="no batch axis"),
        pytest.param(lambda x, low, high: ops.haar_dwt(x[:, :0]), id="no pixels"),
        pytest.param(lambda x, low, high: ops.haar_idwt(low, low, 5, 7), id="one high band"),
        pytest.param(lambda x, low, high: ops.haar_idwt(low, high, 7, 7), id="too high"),
        pytest.param(lambda x, low, high: ops.haar_idwt(low, high, 5, 6), id="too narrow"),
        pytest.param(lambda x, low, high: ops.haar_idwt(low, high, 6, 8, x), id="residual"),
    ],
)
def test_wrong_arguments_are_refused(call):
    x = normal(2, 5, 7, 3)
    with pytest.raises(ValueError, match="must"):
        call(x, *reference.haar_dwt(x))
