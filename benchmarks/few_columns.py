#!/usr/bin/env python3
"""Times searches in 3 and 10 columns beside SciPy's k-d tree. See docs/performance.md."""

import argparse
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import ours
import output
from points import KINDS, self_join, train_and_queries
from scipy.spatial import cKDTree
from workload import Array, Workload, checked_queries, wrong_lists

CHECKED_QUERIES = 100
BLOCK_ROWS = 1 << 17


def true_neighbors(workload: Workload, checked: Array, k: int) -> Array:
    """Every pair by direct differences in float64."""
    columns = np.ascontiguousarray(workload.train.T, np.float64)

    def nearest(query: int) -> Array:
        rows, keys = np.empty(0, np.int64), np.empty(0)
        for first in range(0, len(workload.train), BLOCK_ROWS):
            block = columns[:, first : first + BLOCK_ROWS]
            squares = np.zeros(block.shape[1])
            for column, value in zip(block, workload.queries[query], strict=True):
                squares += np.square(column - value)
            near = np.flatnonzero(squares < (keys[-1] if len(keys) == k else np.inf))
            if workload.is_self_join:
                near = near[first + near != query]
            rows, keys = np.r_[rows, first + near], np.r_[keys, squares[near]]
            best = np.argsort(keys, kind="stable")[:k]
            rows, keys = rows[best], keys[best]
        return rows

    with ThreadPoolExecutor() as pool:
        return np.array(list(pool.map(nearest, checked)))


def scipy_seconds(workload: Workload, k: int, threads: int) -> float:
    """Build and query, with the default tree and with the one that is quickest to build."""
    times = []
    for is_tidy in (True, False):
        start = time.perf_counter()
        tree = cKDTree(workload.train, balanced_tree=is_tidy, compact_nodes=is_tidy)
        tree.query(workload.queries, k + workload.is_self_join, workers=threads)
        times.append(time.perf_counter() - start)
    return min(times)


@dataclass(frozen=True)
class Bench:
    library: ours.Library
    threads: int
    on_gpu: bool

    def describe(self, workload: Workload, k: int, outcome: ours.Outcome) -> output.Row:
        checked = checked_queries(workload, CHECKED_QUERIES)
        wrong = wrong_lists(outcome.neighbors[checked], true_neighbors(workload, checked, k))
        return {
            "case": f"{workload.name}, k={k}",
            "filter": outcome.filter,
            "call, s": f"{outcome.seconds:.3f}",
            "scan, s": f"{outcome.scan_seconds:.3f}",
            "measured a query": f"{outcome.reranked_per_query:,.0f}",
            f"wrong in {len(checked)}": str(wrong),
        }

    def peers(self) -> Iterator[output.Row]:
        rows, k = (10_000_000, 30) if self.on_gpu else (1_000_000, 10)
        for kind in KINDS:
            workload = self_join(kind, rows)
            outcome = self.library.measure(workload, k)
            peer = scipy_seconds(workload, k, self.threads)
            yield self.describe(workload, k, outcome) | {
                "cKDTree, s": f"{peer:.2f}",
                "× call": f"{peer / outcome.seconds:.1f}",
                "× scan": f"{peer / outcome.scan_seconds:.1f}",
            }

    def ten(self) -> Iterator[output.Row]:
        rows, queries = (2_000_000, 10_000_000) if self.on_gpu else (2_000_000, 100_000)
        for kind in KINDS:
            workload = train_and_queries(kind, rows, queries, 10)
            yield self.describe(workload, 10, self.library.measure(workload, 10))

    def growth(self) -> Iterator[output.Row]:
        rows = 5_000_000 if self.on_gpu else 1_000_000
        small, large = self_join("uniform", rows), self_join("uniform", 10 * rows)
        # This holds the small search whole, and about a fifth of the large one's trees at a time.
        tight = {"device_memory" if self.on_gpu else "memory": 350 * rows}
        base_seconds = 0.0
        for workload, budget in ((small, {}), (large, {}), (large, tight)):
            outcome = self.library.measure(workload, 10, **budget)
            base_seconds = base_seconds or outcome.seconds
            yield self.describe(workload, 10, outcome) | {
                "budget, MB": "".join(f"{size / 1e6:,.0f}" for size in budget.values()),
                "× the first": f"{outcome.seconds / base_seconds:.1f}",
            }


SUITES = {"peers": Bench.peers, "ten": Bench.ten, "growth": Bench.growth}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--backend", choices=["cpu", "cuda", "opencl"], default="cpu", help="GPUs get larger cases")
    add("--suites", nargs="+", choices=list(SUITES), default=list(SUITES), help="what to measure")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for everyone")
    options = parser.parse_args()

    with ours.Library(options.backend, options.threads) as library:
        bench = Bench(library, options.threads, options.backend != "cpu")
        for suite in options.suites:
            title = f"{suite}: {options.backend}, {options.threads} threads"
            print(output.markdown(title, list(SUITES[suite](bench))), flush=True)


if __name__ == "__main__":
    main()
