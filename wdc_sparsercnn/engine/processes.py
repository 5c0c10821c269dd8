"""Starting one process for each device. Detectron2's own launcher insists on CUDA."""

import os
import signal
import socket
import sys
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from torch import multiprocessing

from wdc_sparsercnn.errors import InputError, report_errors
from wdc_sparsercnn.user_code import IMPORTED, import_files

_TIMEOUT = timedelta(minutes=60)  # the others wait while the main process checks images or saves


def launch(
    main: Callable[[], int],
    *,
    cuda: bool,
    processes: int,
    machines: int = 1,
    machine_rank: int = 0,
    url: str = "auto",
) -> int:
    """Run `main` in `processes` processes on this machine, or in this one under torchrun. Returns the status.

    Args:
        main: it is pickled for each new process, which first imports the files of `--import`.
        cuda: whether each process takes a GPU.
        machines, machine_rank, url: how many machines take part, which this is, and the first one's address.
    """
    if "LOCAL_RANK" in os.environ and "WORLD_SIZE" in os.environ:
        local_rank, rank, world = (int(os.environ[name]) for name in ("LOCAL_RANK", "RANK", "WORLD_SIZE"))
        return _join_and_run(main, cuda, "env://", local_rank, rank, world)
    if processes < 1 or not 0 <= machine_rank < machines:
        raise InputError("--num-gpus and --num-machines must be at least 1, and --machine-rank below --num-machines")
    if processes * machines == 1:
        return main()
    if cuda and processes > torch.cuda.device_count():
        raise InputError(f"--num-gpus is {processes}, but PyTorch sees {torch.cuda.device_count()} GPUs")
    if url == "auto":
        if machines > 1:
            raise InputError("several machines need the first one's address, as in --dist-url tcp://HOST:29500")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            url = f"tcp://127.0.0.1:{probe.getsockname()[1]}"

    threads = max(1, torch.get_num_threads() // processes)
    arguments = main, cuda, url, machine_rank * processes, processes * machines, threads, list(IMPORTED)
    children = multiprocessing.start_processes(_child, arguments, processes, join=False)

    def forward(number: int, frame: object) -> None:
        for child in children.processes:
            if child.is_alive():
                os.kill(child.pid, number)

    signal.signal(signal.SIGTERM, forward)
    signal.signal(signal.SIGINT, forward)
    try:
        while not children.join():
            pass
    except multiprocessing.ProcessExitedException as error:
        return error.exit_code if error.exit_code > 0 else 128 - error.exit_code
    return 0


def _child(
    local_rank: int,
    main: Callable[[], int],
    cuda: bool,
    url: str,
    first_rank: int,
    world: int,
    threads: int,
    imports: list[Path],
) -> None:
    torch.set_num_threads(threads)
    import_files(imports)
    sys.exit(report_errors(lambda: _join_and_run(main, cuda, url, local_rank, first_rank + local_rank, world)))


def _join_and_run(main: Callable[[], int], cuda: bool, url: str, local_rank: int, rank: int, world: int) -> int:
    if cuda:
        torch.cuda.set_device(local_rank)
    # Gloo carries the counts and flags that live on the host, so they never wait for a GPU.
    backend = "cpu:gloo,cuda:nccl" if cuda else "gloo"
    dist.init_process_group(backend, init_method=url, rank=rank, world_size=world, timeout=_TIMEOUT)
    status = main()
    dist.barrier()
    dist.destroy_process_group()
    return status
