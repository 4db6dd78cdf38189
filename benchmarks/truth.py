"""Right answers from float64 torch, which shares nothing with knn_mpi."""

import numpy as np
import torch
from workload import Array, Workload


def _points(rows: Array, metric: str) -> torch.Tensor:
    points = torch.from_numpy(rows).cuda().double()
    return points / points.norm(dim=1, keepdim=True) if metric == "cosine" else points


def _nearest(squared_distances: torch.Tensor, k: int) -> torch.Tensor:
    return squared_distances.sort(stable=True).indices[..., :k]


def true_neighbors(workload: Workload, checked: Array, k: int) -> Array:
    """Orders a generous short list by direct differences. The list comes from a float64 matrix product,
    so the data must be near the origin and have few ties."""
    train = _points(workload.train, workload.metric)
    norms = train.square().sum(1)
    lists = []
    for queries in _points(workload.queries[checked], workload.metric).split(50):
        short = (
            torch.addmm(norms, queries, train.T, alpha=-2)
            .topk(2 * k + 100, largest=False)
            .indices.sort()
            .values
        )
        lists.append(short.gather(1, _nearest((train[short] - queries[:, None]).square().sum(2), k)))
    return np.asarray(torch.cat(lists).cpu())


def true_neighbors_of_any_data(workload: Workload, checked: Array, k: int) -> Array:
    """Every pair by direct differences, which is slow."""
    train = _points(workload.train, workload.metric)
    queries = _points(workload.queries[checked], workload.metric)
    lists = []
    for number, query in zip(checked, queries, strict=True):
        squares = (train - query).square_().sum(1)
        if workload.is_self_join:
            squares[number] = torch.inf
        lists.append(_nearest(squares, k).cpu())
    return np.asarray(torch.stack(lists))
