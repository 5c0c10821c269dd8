"""The CPU kernels give the same bits however many threads share the work."""

import numba
import pytest
import torch

from tests.ops.cases import aggregate_inputs, boxes_and_levels, normal, output_and_gradients, pyramid
from wdc_sparsercnn import ops

pytestmark = pytest.mark.skipif(numba.config.NUMBA_NUM_THREADS < 2, reason="Numba has one thread")


def assert_same_on_one_and_two_threads(function, inputs):
    before, results = torch.get_num_threads(), []
    try:
        for threads in (1, 2):
            torch.set_num_threads(threads)
            results.append(output_and_gradients(function, inputs))
    finally:
        torch.set_num_threads(before)
    torch.testing.assert_close(*results, rtol=0, atol=0)


@pytest.mark.parametrize(("batch", "groups"), [(1, 1), (1, 3), (3, 1)])
def test_deform_aggregate(batch, groups):
    assert_same_on_one_and_two_threads(ops.deform_aggregate, aggregate_inputs(33, 31, batch=batch, groups=groups))


@pytest.mark.parametrize("batch", [1, 3])
def test_roi_align(batch):
    boxes, levels = boxes_and_levels(batch, count=50)
    assert_same_on_one_and_two_threads(lambda *maps: ops.roi_align(maps, boxes, levels, 4, 7, 2), pyramid(batch=batch))


def test_haar():
    assert_same_on_one_and_two_threads(lambda x: ops.haar_idwt(*ops.haar_dwt(x), 65, 63, x), [normal(3, 65, 63, 3)])
