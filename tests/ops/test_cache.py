import os
import subprocess
import sys

PROGRAM = """
import torch
from numba.core import event
from wdc_sparsercnn.ops import deform_aggregate
with event.install_recorder("numba:compile") as compilations:
    for threads in (1, 2):
        torch.set_num_threads(threads)
        deform_aggregate(torch.ones(1, 4, 4, 1, 32), torch.ones(1, 4, 4, 1, 9, 2), torch.ones(1, 4, 4, 1, 9))
        assert torch.get_num_threads() == threads
print(len(compilations.buffer))
"""


def test_a_second_start_compiles_nothing(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (int(subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment)) for _ in range(2))
    assert (first > 0, second) == (True, 0)
