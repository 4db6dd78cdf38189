"""Data in few columns."""

from collections.abc import Callable

import numpy as np
from workload import Array, Workload


def uniform(rows: int, columns: int) -> Array:
    return np.random.default_rng(1).random((rows, columns), np.float32)


def clustered(rows: int, columns: int) -> Array:
    """Like haloes: 1,000 clusters of very unequal size and width, each densest at its centre."""
    random = np.random.default_rng(1)
    centres, widths = random.random((1000, columns)), 10 ** random.uniform(-4, -2, 1000)
    shares = 1 / np.arange(1, 1001)
    cluster = random.choice(1000, rows, p=shares / shares.sum())
    radii = widths[cluster] * random.random(rows) ** 2
    offsets = random.standard_normal((rows, columns), np.float32) * radii[:, None]
    return (centres[cluster] + offsets).astype(np.float32)


KINDS: dict[str, Callable[[int, int], Array]] = {"uniform": uniform, "clustered": clustered}


def self_join(kind: str, rows: int) -> Workload:
    points = KINDS[kind](rows, 3)
    return Workload(f"{rows:,} x 3, {kind}", points, points, is_self_join=True)


def train_and_queries(kind: str, rows: int, queries: int, columns: int) -> Workload:
    points = KINDS[kind](rows + queries, columns)
    return Workload(f"{rows:,} x {columns}, {queries:,} queries, {kind}", points[:rows], points[rows:])
