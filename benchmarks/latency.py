#!/usr/bin/env python3
"""Times small batches on rows that are already prepared, beside a peer. See docs/performance.md."""

import argparse
import importlib
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import knn_mpi
import numpy as np
import output
from workload import Array, clustered

Search = Callable[[Array], Array]
K = 10


def cuvs_search(train: Array) -> Search:
    cupy = importlib.import_module("cupy")
    brute_force = importlib.import_module("cuvs.neighbors.brute_force")
    rows = cupy.asarray(train)
    index = brute_force.build(rows, metric="sqeuclidean")

    def search(queries: Array, rows: object = rows) -> Array:  # the index does not keep them alive
        distances, neighbors = brute_force.search(index, cupy.asarray(queries), K)
        distances.copy_to_host()
        return neighbors.copy_to_host()

    return search


def faiss_search(train: Array) -> Search:
    index = importlib.import_module("faiss").IndexFlatL2(train.shape[1])
    index.add(train)
    return lambda queries: index.search(queries, K)[1]


PEERS = {"cuda": ("cuVS", cuvs_search), "cpu": ("FAISS", faiss_search)}


def milliseconds(search: Callable[[Array], object], queries: Array, count: int) -> float:
    """The median of the calls that fit in a second, and at least five. Each has other queries."""
    times: list[float] = []
    while len(times) < 6 or sum(times[1:]) < 1:
        batch = queries[len(times) * count % (len(queries) - count) :][:count]
        start = time.perf_counter()
        search(batch)
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:]) * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--backend", choices=PEERS, default="cuda", help="which decides the peer")
    parser.add_argument(
        "--rows", type=Path, help="a .npy file of real rows, whose last 10,000 are the queries"
    )
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 100, 1000], help="queries a call")
    options = parser.parse_args()

    if options.rows:
        train, queries = np.split(np.load(options.rows).astype(np.float32), [-10_000])
    else:
        workload = clustered(1_000_000, 128, 10_000)
        train, queries = workload.train, workload.queries
    index = knn_mpi.Index(train, backend=options.backend)
    # All of ours come first, since a peer's idle threads spin.
    ours = [milliseconds(partial(index.search, k=K), queries, count) for count in options.batches]
    name, make_peer = PEERS[options.backend]
    peer = make_peer(train)
    table = []
    for count, own in zip(options.batches, ours, strict=True):
        theirs = milliseconds(peer, queries, count)
        table.append(
            {
                "queries": f"{count:,}",
                "knn_mpi": f"{own:.3f}",
                name: f"{theirs:.3f}",
                "speed-up": f"{theirs / own:.1f}",
            }
        )
    assert index.statistics is not None
    title = f"Milliseconds, host to host: {len(train):,} × {train.shape[1]}, k={K}, {index.statistics.device}"
    print(output.markdown(title, table))


if __name__ == "__main__":
    main()
