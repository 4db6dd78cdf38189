"""Other GPU searches, each from rows in pageable host memory to neighbours in host memory."""

import importlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from workload import Array, Workload

# From training rows, queries and k, to distances and row numbers; all on the GPU.
Search = Callable[[torch.Tensor, torch.Tensor, int], tuple[Any, Any]]

QUERIES_AT_ONCE = 4096
ROWS_AT_ONCE = 262_144


def _torch_search(train: torch.Tensor, queries: torch.Tensor, k: int) -> tuple[torch.Tensor, torch.Tensor]:
    norms = train.square().sum(1)
    distances, neighbors = [], []
    for batch in queries.split(QUERIES_AT_ONCE):
        values, rows = [], []
        for first in range(0, len(train), ROWS_AT_ONCE):
            chunk = slice(first, first + ROWS_AT_ONCE)
            scores = torch.addmm(norms[chunk], batch, train[chunk].T, alpha=-2)
            best = scores.topk(min(k, scores.shape[1]), largest=False, sorted=False)
            values.append(best.values)
            rows.append(best.indices + first)
        best = torch.cat(values, 1).topk(k, largest=False)
        distances.append(best.values)
        neighbors.append(torch.cat(rows, 1).gather(1, best.indices))
    return torch.cat(distances), torch.cat(neighbors)


@cache
def _faiss_resources() -> Any:
    importlib.import_module("faiss.contrib.torch_utils")  # lets it take tensors that are on the GPU
    return importlib.import_module("faiss").StandardGpuResources()


def _faiss_search(train: torch.Tensor, queries: torch.Tensor, k: int) -> tuple[Any, Any]:
    resources = _faiss_resources()
    torch.cuda.synchronize()  # it works on a stream of its own
    distances, neighbors = importlib.import_module("faiss").knn_gpu(resources, queries, train, k)
    return distances, neighbors


def _flashlib_search(train: torch.Tensor, queries: torch.Tensor, k: int) -> tuple[Any, Any]:
    distances, neighbors = importlib.import_module("flashlib.primitives.knn").flash_knn(queries, train, k)
    return distances, neighbors


def _cuvs_search(train: torch.Tensor, queries: torch.Tensor, k: int) -> tuple[Any, Any]:
    brute_force = importlib.import_module("cuvs.neighbors.brute_force")
    torch.cuda.synchronize()
    distances, neighbors = brute_force.search(brute_force.build(train, metric="sqeuclidean"), queries, k)
    return torch.as_tensor(distances, device="cuda"), torch.as_tensor(neighbors, device="cuda")


@dataclass(frozen=True)
class Peer:
    name: str
    module: str
    search: Search
    dtype: torch.dtype = torch.float32
    max_k: int = 2048

    def is_installed(self) -> bool:
        try:
            module = importlib.import_module(self.module)
        except ImportError:
            return False
        return self.module != "faiss" or hasattr(module, "StandardGpuResources")


FAISS = Peer("FAISS", "faiss", _faiss_search)
TORCH_FLOAT32 = Peer("torch f32", "torch", _torch_search)
CUVS = Peer("cuVS", "cuvs", _cuvs_search)
PEERS = (
    FAISS,
    TORCH_FLOAT32,
    Peer("torch f16", "torch", _torch_search, torch.float16),
    # It keeps each list in registers, and takes very long to compile a kernel for a thousand neighbours.
    Peer("FlashLib f32", "flashlib", _flashlib_search, max_k=128),
    Peer("FlashLib f16", "flashlib", _flashlib_search, torch.float16, max_k=128),
    CUVS,
)


@dataclass(frozen=True)
class PeerOutcome:
    seconds: float  # for all queries
    checked_neighbors: Array


def _upload(peer: Peer, rows: Array, metric: str, scale: float) -> torch.Tensor:
    points = torch.from_numpy(rows).cuda().float()
    if metric == "cosine":  # unit vectors have the same neighbours by Euclidean distance
        points = torch.nn.functional.normalize(points)
    elif scale != 1:
        points *= scale
    return points.to(peer.dtype)


def timed_queries(workload: Workload, timed_pairs: float) -> int:
    batches = max(2, round(timed_pairs / len(workload.train) / QUERIES_AT_ONCE))
    return min(len(workload.queries), batches * QUERIES_AT_ONCE)


def measure(peer: Peer, workload: Workload, k: int, checked: Array, timed_pairs: float) -> PeerOutcome:
    """Times about `timed_pairs` pairs, the checked queries among them, after a warm-up of the same size.
    Only the time that grows with the queries is scaled up, and not that of uploading the training rows."""
    total = len(workload.queries)
    count = timed_queries(workload, timed_pairs)
    queries = workload.queries[np.r_[checked, np.setdiff1d(np.arange(total), checked)][:count]]
    # Squared norms must not overflow float16, as those of pixels would.
    large = peer.dtype == torch.float16 and np.square(workload.train[:1000]).sum(1).max() > 1e4
    scale = 2.0**-8 if large else 1.0

    def once() -> PeerOutcome:
        start = time.perf_counter()
        train = _upload(peer, workload.train, workload.metric, scale)
        torch.cuda.synchronize()
        uploaded = time.perf_counter()
        found = peer.search(train, _upload(peer, queries, workload.metric, scale), k)
        _, neighbors = (part.cpu().numpy() for part in found)
        seconds = uploaded - start + (time.perf_counter() - uploaded) * total / count
        return PeerOutcome(seconds, neighbors[: len(checked)])

    return min(once(), once(), key=lambda outcome: outcome.seconds)
