"""What the machine can do at best."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch


def _seconds_a_call(work: Callable[[], object], duration: float = 0.5) -> float:
    """Averaged over about as long as a search takes, since a GPU under load lowers its clock."""

    def average(calls: int) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            work()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / calls

    average(1)
    return average(max(3, int(duration / average(3))))


def cublas_teraflops(side: int, columns: int) -> float:
    """A float16 product of `side` random rows with as many, each of `columns` columns."""
    a, b = (torch.randn(side, columns, device="cuda", dtype=torch.float16) for _ in range(2))
    product = torch.empty(side, side, device="cuda", dtype=torch.float16)
    return 2 * side * side * columns / _seconds_a_call(lambda: torch.mm(a, b.T, out=product)) / 1e12


def best_teraflops() -> float:
    return max(cublas_teraflops(side, side) for side in (4096, 8192))


def copy_bytes_a_second() -> float:
    """From page-locked memory to the GPU."""
    source = torch.ones(1 << 28, dtype=torch.uint8).pin_memory()
    target = torch.empty_like(source, device="cuda")
    return len(source) / _seconds_a_call(lambda: target.copy_(source, non_blocking=True))


def read_bytes_a_second(path: Path) -> float:
    """Every core reads its part of the file into a buffer of its own."""
    size, threads, piece = path.stat().st_size, len(os.sched_getaffinity(0)), 8 << 20

    def read_part(thread: int) -> None:
        buffer = bytearray(piece)
        with path.open("rb", buffering=0) as file:
            for offset in range(thread * piece, size, threads * piece):
                os.preadv(file.fileno(), [buffer], offset)

    start = time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(read_part, range(threads)))
    return size / (time.perf_counter() - start)
