"""What the GPU and CPU benchmarks share of a search's data. It needs no torch."""

import gzip
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

CLUSTERS = 1000
CLUSTER_SPREAD = 0.5
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")


@dataclass(frozen=True)
class Workload:
    name: str
    train: Array
    queries: Array
    metric: str = "euclidean"
    is_self_join: bool = False  # query i is row i, and is left out of its own list

    def first_queries(self, count: int) -> "Workload":
        return replace(self, queries=self.queries[:count])

    def teraflops(self, seconds: float) -> float:
        return 2 * self.train.size * len(self.queries) / seconds / 1e12


def clustered(rows: int, columns: int, queries: int) -> Workload:
    random = np.random.default_rng(1)
    centres = random.standard_normal((CLUSTERS, columns), np.float32)
    data = centres[random.integers(CLUSTERS, size=rows + queries)]
    data += CLUSTER_SPREAD * random.standard_normal(data.shape, np.float32)
    return Workload(f"{rows:,} x {columns}", data[:rows], data[rows:])


def fashion_mnist(folder: Path) -> Workload:
    def images(split: str) -> Array:
        content = gzip.decompress((folder / f"{split}-images-idx3-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=16).reshape(-1, 784).astype(np.float32)

    return Workload("Fashion-MNIST", images("train"), images("t10k"))


def checked_queries(workload: Workload, count: int = 1000) -> Array:
    total = len(workload.queries)
    return np.sort(np.random.default_rng(0).choice(total, min(count, total), replace=False))


def wrong_lists(found: Array, truth: Array) -> int:
    """Lists that differ in any place."""
    return int((found != truth[:, : found.shape[1]]).any(axis=1).sum())
