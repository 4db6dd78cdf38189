"""Runs knn_mpi: as a library call on arrays, and as a process on files."""

import json
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import knn_mpi
from workload import Array, Workload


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

    def __init__(self, backend: Any = "cuda", threads: int | None = None) -> None:
        self._options = {"backend": backend, "threads": threads, "copy": False}
        self._indexes: dict[tuple[object, ...], knn_mpi.Index] = {}

    def __enter__(self) -> "Library":
        return self

    def __exit__(self, *_: object) -> None:
        self._indexes.clear()

    def search(self, workload: Workload, k: int, **budgets: Any) -> Outcome:
        """The time includes taking in the training rows. The budgets are an Index's."""
        key = (workload.metric, *budgets.items())
        if key not in self._indexes:
            self._indexes = {
                key: knn_mpi.Index(workload.train[:0], workload.metric, **self._options | budgets)
            }
        index = self._indexes[key]
        start = time.perf_counter()
        index.reset(workload.train)
        _, neighbors = index.search(None if workload.is_self_join else workload.queries, k)
        seconds, call = time.perf_counter() - start, index.statistics
        assert call is not None
        return Outcome(
            seconds, neighbors, call.scan_seconds, call.read_wait_seconds,
            call.longest_launch_seconds, call.reranked_pairs / len(neighbors), call.filter,
        )  # fmt: skip

    def measure(self, workload: Workload, k: int, **budgets: Any) -> Outcome:
        """After a warm-up, the median of three calls; of one, if a call takes over two seconds."""
        repeats = 1 if self.search(workload, k, **budgets).seconds > 2 else 3
        outcomes = [self.search(workload, k, **budgets) for _ in range(repeats)]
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
