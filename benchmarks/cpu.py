#!/usr/bin/env python3
"""Times knn_mpi's CPU back end beside its peers, and on more and more threads. See docs/performance.md."""

import argparse
import importlib
import importlib.util
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import ours
import output
from threadpoolctl import threadpool_limits
from workload import (
    FASHION_MNIST,
    Array,
    Workload,
    checked_queries,
    clustered,
    fashion_mnist,
    wrong_lists,
)


def true_neighbors(workload: Workload, checked: Array, k: int) -> Array:
    """Orders a generous short list, from a float64 matrix product, by direct differences."""
    train = workload.train.astype(np.float64)
    norms = np.square(train).sum(1)

    def nearest(query: Array, products: Array) -> Array:
        short = np.sort(np.argpartition(norms - 2 * products, 2 * k + 100)[: 2 * k + 100])
        return short[np.argsort(np.square(train[short] - query).sum(1), kind="stable")[:k]]

    with ThreadPoolExecutor() as pool:
        parts = np.array_split(workload.queries[checked].astype(np.float64), 10)
        return np.array([row for part in parts for row in pool.map(nearest, part, part @ train.T)])


def faiss_search(workload: Workload, k: int) -> Array:
    return np.asarray(importlib.import_module("faiss").knn(workload.queries, workload.train, k)[1])


def sklearn_search(workload: Workload, k: int) -> Array:
    search = importlib.import_module("sklearn.neighbors").NearestNeighbors(n_neighbors=k, algorithm="brute")
    return np.asarray(search.fit(workload.train).kneighbors(workload.queries)[1])


PEERS: dict[str, Callable[[Workload, int], Array]] = {"faiss": faiss_search, "sklearn": sklearn_search}


def time_peer(name: str, workload: Workload, k: int) -> tuple[float, Array]:
    """The better of two runs, after a warm-up."""
    PEERS[name](workload.first_queries(500), k)
    runs = []
    for _ in range(2):
        start = time.perf_counter()
        neighbors = PEERS[name](workload, k)
        runs.append(time.perf_counter() - start)
    return min(runs), neighbors


def time_peer_alone(name: str, workload: Workload, k: int, threads: int) -> tuple[float, Array]:
    """In a process of its own: each peer brings its own OpenMP and BLAS, whose threads hinder the others'."""
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = str(threads)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(time_peer, (name, workload, k))


def against_peers(cases: list[tuple[Workload, int]], threads: int) -> list[output.Row]:
    table = []
    for workload, k in cases:
        checked = checked_queries(workload)
        right = true_neighbors(workload, checked, k)
        with ours.Library("cpu", threads) as library:
            outcome = library.measure(workload, k)
        row = {"case": f"{workload.name}, k={k}", "filter": outcome.filter}
        row["knn_mpi"] = f"{outcome.seconds:.3f} ({wrong_lists(outcome.neighbors[checked], right)})"
        for name in PEERS:
            row[name] = "absent"
            if importlib.util.find_spec(name):
                seconds, neighbors = time_peer_alone(name, workload, k, threads)
                row[name] = f"{seconds:.3f} ({wrong_lists(neighbors[checked], right)})"
                row[f"speed-up over {name}"] = f"{seconds / outcome.seconds:.1f}"
        table.append(row)
        print(*row.values(), sep="; ", flush=True)
    return table


def with_equal_rows(workload: Workload) -> Workload:
    """A third of the rows and of the queries become one row, as empty documents do."""
    random = np.random.default_rng(2)

    def flattened(rows: Array) -> Array:
        return np.where(random.random((len(rows), 1)) < 1 / 3, workload.train[0], rows)

    return replace(workload, train=flattened(workload.train), queries=flattened(workload.queries))


def as_self_join(workload: Workload) -> Workload:
    return replace(workload, queries=workload.train, is_self_join=True)


def savings(images: Workload, mixture: Workload, threads: int, k: int = 15) -> list[output.Row]:
    equal = with_equal_rows(mixture)
    cases = {
        f"{images.name}, self-join": as_self_join(images),
        f"{images.name} against itself as separate queries": replace(images, queries=images.train),
        mixture.name: mixture,
        f"{mixture.name}, a third equal": equal,
        f"{mixture.name}, self-join": as_self_join(mixture),
        f"{mixture.name}, a third equal, self-join": as_self_join(equal),
    }
    table = []
    for name, workload in cases.items():
        with ours.Library("cpu", threads) as library:
            outcome = library.measure(workload, k)
        row = {"case": f"{name}, k={k}", "filter": outcome.filter, "seconds": f"{outcome.seconds:.3f}"}
        table.append(row | {"re-ranked a query": f"{outcome.reranked_per_query:.0f}"})
    return table


def plain_loop_rate(threads: int) -> float:
    """Each thread multiplies small matrices of its own, and shares nothing."""

    def loop(_: int) -> None:
        a, product = np.ones((384, 384), np.float32), np.empty((384, 384), np.float32)
        b = a.copy()
        for _ in range(200):
            np.matmul(a, b, out=product)

    def once() -> float:
        start = time.perf_counter()
        with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
            list(pool.map(loop, range(threads)))
        return threads / (time.perf_counter() - start)

    return statistics.median(once() for _ in range(3))


def thread_scaling(workload: Workload, threads: int) -> list[output.Row]:
    table = []
    for queries in (len(workload.queries), 100):
        seconds = []
        for count in (1, threads):
            with ours.Library("cpu", count) as library:
                seconds.append(library.measure(workload.first_queries(queries), 10).seconds)
        row = {"work": f"{workload.name}, {queries:,} queries, k=10", "one thread, s": f"{seconds[0]:.3f}"}
        table.append(row | {"speed-up": f"{seconds[0] / seconds[1]:.1f}"})
    return [
        *table,
        {"work": "a plain loop", "speed-up": f"{plain_loop_rate(threads) / plain_loop_rate(1):.1f}"},
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for everyone")
    add("--fashion-mnist", type=Path, default=FASHION_MNIST, help="its .gz files")
    add("--savings-only", action="store_true", help="only self-joins and equal rows")
    options = parser.parse_args()
    if not options.fashion_mnist.is_dir():
        parser.error(f"{options.fashion_mnist} is missing. Install dataset-fashion-mnist.")

    images = fashion_mnist(options.fashion_mnist)
    table = savings(images, clustered(100_000, 128, 10_000), options.threads)
    print(output.markdown(f"Self-joins and equal rows on {options.threads} threads", table), flush=True)
    if options.savings_only:
        return

    mixture = clustered(500_000, 128, 10_000)
    cases = [(images, 100), (mixture, 10), (mixture, 100)]
    title = f"Seconds on {options.threads} threads (wrong lists in 1,000)"
    print(output.markdown(title, against_peers(cases, options.threads)), flush=True)
    print(
        output.markdown(
            f"{options.threads} threads against one",
            thread_scaling(mixture, options.threads),
        )
    )


if __name__ == "__main__":
    main()
