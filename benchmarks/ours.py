"""Runs knn_mpi: as a library call on arrays, and as a process on files."""

import ctypes
import json
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from workload import Array, Workload


class _Call(ctypes.Structure):
    """Mirrors Call in library.cpp."""

    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("train", "queries")),
        *(
            (name, ctypes.c_int64)
            for name in ("train_rows", "query_rows", "columns", "is_float64", "is_self_join")
        ),
        ("metric", ctypes.c_char_p),
        *((name, ctypes.c_int64) for name in ("k", "memory_bytes", "device_bytes", "threads")),
        *((name, ctypes.c_void_p) for name in ("neighbors", "distances")),
        *(
            (name, ctypes.c_double)
            for name in ("scan_seconds", "read_wait_seconds", "longest_launch_seconds")
        ),
        ("reranked_pairs", ctypes.c_int64),
        ("text", ctypes.c_char_p),
    )


@dataclass(frozen=True)
class Outcome:
    seconds: float
    neighbors: Array
    scan_seconds: float
    read_wait_seconds: float
    longest_launch_seconds: float
    reranked_per_query: float
    filter: str


class Library:
    """Like its peers, it keeps its memory from one call to the next, until it is closed."""

    def __init__(self, programs: Path, backend: str = "cuda", threads: int = 0) -> None:
        self._threads = threads
        self._library = ctypes.CDLL(str(programs / "libknn_benchmark.so"))
        self._library.knn_open.restype = ctypes.c_void_p
        self._library.knn_search.restype = ctypes.c_bool
        self._searcher = ctypes.c_void_p(self._library.knn_open(backend.encode()))

    def __enter__(self) -> "Library":
        return self

    def __exit__(self, *_: object) -> None:
        self._library.knn_close(self._searcher)

    def search(self, workload: Workload, k: int, device_bytes: int = 0, memory_bytes: int = 0) -> Outcome:
        train, queries = workload.train, workload.queries
        start = time.perf_counter()
        neighbors, distances = np.empty((len(queries), k), np.int64), np.empty((len(queries), k), np.float64)
        call = _Call(
            train.ctypes.data, queries.ctypes.data, len(train), *queries.shape, train.dtype == np.float64,
            workload.is_self_join, workload.metric.encode(), k, memory_bytes, device_bytes, self._threads,
            neighbors.ctypes.data, distances.ctypes.data,
        )  # fmt: skip
        if not self._library.knn_search(self._searcher, ctypes.byref(call)):
            raise RuntimeError(call.text.decode())
        return Outcome(
            time.perf_counter() - start, neighbors, call.scan_seconds, call.read_wait_seconds,
            call.longest_launch_seconds, call.reranked_pairs / len(queries), call.text.decode(),
        )  # fmt: skip

    def measure(self, workload: Workload, k: int, device_bytes: int = 0, memory_bytes: int = 0) -> Outcome:
        """After a warm-up, the median of three calls; of one, if a call takes over two seconds."""
        repeats = 1 if self.search(workload, k, device_bytes, memory_bytes).seconds > 2 else 3
        outcomes = [self.search(workload, k, device_bytes, memory_bytes) for _ in range(repeats)]
        median = statistics.median_low(outcome.seconds for outcome in outcomes)
        return next(outcome for outcome in outcomes if outcome.seconds == median)


def save_inputs(workload: Workload, folder: Path) -> Path:
    path = folder / "inputs.h5"
    with h5py.File(path, "w") as file:
        file["train"], file["test"] = workload.train, workload.queries
    return path


def run_process(programs: Path, inputs: Path, metric: str, k: int) -> tuple[float, dict[str, Any]]:
    """The wall time of the whole process, and its report."""
    result, report = inputs.with_name("result.h5"), inputs.with_name("report.json")
    command = [programs / "knn_mpi", "--train", inputs, "--query", inputs, "-k", str(k), "--metric", metric]
    start = time.perf_counter()
    subprocess.run(
        [*map(str, command), "--backend", "cuda", "--quiet", "-o", result, "--report", report], check=True
    )
    seconds = time.perf_counter() - start
    result.unlink()
    return seconds, json.loads(report.read_text())
