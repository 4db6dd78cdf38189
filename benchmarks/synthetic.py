"""The GPU benchmark's seeded data. It is made on the GPU, and handed out in pageable host memory."""

from collections.abc import Callable

import numpy as np
import torch
from workload import CLUSTER_SPREAD, CLUSTERS, Array, Workload

SHAPES = {  # rows, columns, queries, metric
    "A": (1_000_000, 128, 1_000_000, "euclidean"),
    "B": (1_000_000, 768, 200_000, "cosine"),
    "C": (10_000_000, 96, 100_000, "euclidean"),
}


def clustered_block(rows: int, columns: int, seed: int) -> torch.Tensor:
    """Rows in random order around the same standard normal centres, whatever the seed."""
    random = torch.Generator("cuda").manual_seed(0)
    centres = torch.randn(CLUSTERS, columns, device="cuda", generator=random)
    random.manual_seed(seed)
    members = torch.randint(CLUSTERS, (rows,), device="cuda", generator=random)
    return centres[members] + CLUSTER_SPREAD * torch.randn(rows, columns, device="cuda", generator=random)


def to_host(rows: torch.Tensor) -> Array:
    """The array is NumPy's own, as a user's would be."""
    array = np.empty(rows.shape, np.float64 if rows.dtype == torch.float64 else np.float32)
    torch.from_numpy(array).copy_(rows)
    return array


def clustered(name: str, rows: int, columns: int, queries: int, metric: str = "euclidean") -> Workload:
    train = to_host(clustered_block(rows, columns, 1))
    return Workload(name, train, to_host(clustered_block(queries, columns, 2)), metric)


def standard(name: str) -> Workload:
    return clustered(name, *SHAPES[name])


def _per_row(draw: Callable[..., torch.Tensor], rows: torch.Tensor) -> torch.Tensor:
    return draw(len(rows), 1, device="cuda", dtype=torch.float64)


def _far_to_near(rows: torch.Tensor) -> torch.Tensor:
    spread = rows * _per_row(torch.randn, rows).exp()
    return spread[spread.norm(dim=1).argsort(descending=True)].float()


def _one_large_column(rows: torch.Tensor) -> torch.Tensor:
    rows[:, 0] *= 1e6
    return rows.float()


# Each turns standard normal float64 rows into a kind of data that defeats some part of a fast search.
HARD_KINDS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "far from the origin": lambda x: (x + 4.2e6).float(),
    "tight distant clusters": lambda x: (x / 100 + 1000 * (5 * _per_row(torch.rand, x)).floor()).float(),
    "huge": lambda x: (x * 1e30).float(),
    "tiny": lambda x: (x * 1e-30).float(),
    "beyond float32's range": lambda x: x * 1e100,
    "beyond float32's precision": lambda x: 1 + x * 1e-10,
    "outliers": lambda x: torch.where(_per_row(torch.rand, x) < 0.01, x * 1e12, x).float(),
    "one large column": _one_large_column,
    "sorted far to near": _far_to_near,
    "all equal": lambda x: torch.ones_like(x).float(),
    "lattice": lambda x: (x > 0).float(),
}


def hard(kind: str, rows: int, columns: int, queries: int) -> Workload:
    """The queries are the last rows made."""
    torch.manual_seed(3)
    data = to_host(HARD_KINDS[kind](torch.randn(rows + queries, columns, device="cuda", dtype=torch.float64)))
    return Workload(kind, data[:rows], data[rows:])
