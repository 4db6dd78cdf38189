#!/usr/bin/env python3
"""Times radii, counts, groups and components, beside a plain search or a peer. See docs/performance.md."""

import argparse
import importlib
import os
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import knn_mpi
import numpy as np
import output
import points
from scipy.spatial import cKDTree
from workload import Array, clustered

K = 15
GROUPS = 100
SAMPLE_ROWS = 5000


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """After a warm-up, the median of three calls; or the warm-up itself, if it takes over five seconds."""
    times: list[float] = []
    while len(times) < 4 and max(times, default=0) <= 5:
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:] or times), result


@dataclass(frozen=True)
class Bench:
    backend: Any
    threads: int
    rows: Array

    def ask(
        self, rows: Array, question: Callable[[knn_mpi.Index], Any], groups: Any = None
    ) -> tuple[float, Any]:
        """The time includes taking in the rows."""
        index = knn_mpi.Index(rows[:0], backend=self.backend, threads=self.threads, copy=False)

        def work() -> Any:
            index.reset(rows, groups)
            return question(index)

        return timed(work)

    def radius(self, rows: Array) -> float:
        """Within which a row has K others on average."""
        sample = rows[np.random.default_rng(0).choice(len(rows), SAMPLE_ROWS, replace=False)]
        distances = knn_mpi.search(rows, sample, 1000, backend=self.backend)[0][:, 1:]
        return float(np.quantile(distances, K / distances.shape[1]))

    def questions(self) -> Iterator[output.Row]:
        rows, random = self.rows, np.random.default_rng(0)
        radius = self.radius(rows)
        scattered = random.permutation(len(rows)) % GROUPS
        centres = rows[random.choice(len(rows), GROUPS, replace=False)]
        nearby = knn_mpi.search(centres, rows, 1, backend=self.backend)[1][:, 0]
        cases: dict[str, tuple[Callable[[knn_mpi.Index], Any], Any]] = {
            f"the {K} nearest": (lambda index: index.search(k=K)[1].size, None),
            "counts": (lambda index: index.count(None, radius).sum(), None),
            "lists": (lambda index: index.within(None, radius)[0][-1], None),
            "other groups": (lambda index: index.search(k=K, group="other")[1].size, scattered),
            "other groups, the own nearest": (lambda index: index.search(k=K, group="other")[1].size, nearby),
            f"the same of {GROUPS} groups": (
                lambda index: index.search(k=K, group="same")[1].size,
                scattered,
            ),
        }
        plain = 0.0
        for name, (question, groups) in cases.items():
            seconds, entries = self.ask(rows, question, groups)
            plain = plain or seconds
            yield {
                f"a self-join of {len(rows):,} × {rows.shape[1]}": name,
                "found a row": f"{entries / len(rows):.1f}",
                "seconds": f"{seconds:.3f}",
                "× the first": f"{seconds / plain:.2f}",
            }

    def components(self) -> Iterator[output.Row]:
        count = 1_000_000 if self.backend == "cpu" else 10_000_000
        for kind, make in points.KINDS.items():
            seconds, lowest = self.ask(make(count, 3), lambda index: index.components(0.2 / count ** (1 / 3)))
            sizes = np.bincount(lowest)
            yield {
                f"{count:,} × 3, at 0.2 of the mean spacing": kind,
                "seconds": f"{seconds:.3f}",
                "components": f"{np.count_nonzero(sizes):,}",
                "the largest": f"{sizes.max():,}",
            }

    def peers(self) -> Iterator[output.Row]:
        def row(case: str, own: tuple[float, Array], peer: str, theirs: tuple[float, Array]) -> output.Row:
            return {
                "case": case,
                "found a query": f"{own[1].mean():.1f}",
                "knn_mpi, s": f"{own[0]:.3f}",
                "peer": peer,
                "peer, s": f"{theirs[0]:.3f}",
                "speed-up": f"{theirs[0] / own[0]:.1f}",
                "counts that differ": str(np.count_nonzero(own[1] != theirs[1])),
            }

        for kind, make in points.KINDS.items():
            cloud = make(1_000_000, 3)
            yield row(f"counts, 1M × 3, {kind}", *self._count_beside_scipy(cloud))
        train, queries = np.split(self.rows, [-10_000])
        radius = self.radius(train)
        own = self.ask(train, lambda index: np.diff(index.within(queries, radius)[0]))
        faiss = importlib.import_module("faiss")
        faiss.omp_set_num_threads(self.threads)
        flat = faiss.IndexFlatL2(train.shape[1])
        flat.add(train)
        theirs = timed(lambda: np.diff(flat.range_search(queries, radius**2)[0]))
        yield row(f"lists, {len(train):,} × {train.shape[1]}, 10,000 queries", own, "FAISS", theirs)

    def _count_beside_scipy(self, cloud: Array) -> tuple[tuple[float, Array], str, tuple[float, Array]]:
        radius = self.radius(cloud)

        def by_scipy(is_tidy: bool) -> tuple[float, Array]:
            def work() -> Array:
                tree = cKDTree(cloud, balanced_tree=is_tidy, compact_nodes=is_tidy)
                return tree.query_ball_point(cloud, radius, workers=self.threads, return_length=True) - 1

            return timed(work)

        own = self.ask(cloud, lambda index: index.count(None, radius))
        return own, "cKDTree", min(by_scipy(True), by_scipy(False), key=lambda each: each[0])


SUITES = {"questions": Bench.questions, "components": Bench.components, "peers": Bench.peers}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--backend", choices=["cpu", "cuda", "opencl"], default="cuda", help="for knn_mpi")
    add("--suites", nargs="+", choices=list(SUITES), default=list(SUITES), help="what to measure")
    add("--rows", type=Path, help="a .npy file of real rows, in place of generated ones")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for everyone")
    options = parser.parse_args()

    rows = np.load(options.rows).astype(np.float32) if options.rows else clustered(500_000, 128, 0).train
    bench = Bench(options.backend, options.threads, rows)
    for suite in options.suites:
        title = f"{suite}: {options.backend}, {options.threads} threads"
        print(output.markdown(title, list(SUITES[suite](bench))), flush=True)


if __name__ == "__main__":
    main()
