#!/usr/bin/env python3
"""Plots the time of a kNN graph against its rows, beside cuVS. See docs/performance.md."""

import argparse
import importlib
import math
import time
from itertools import pairwise
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import ours
import output
import peers
import torch
import truth
from workload import Array, Workload, checked_queries, wrong_lists

K = 15
US, EXACT, DESCENT = "knn_mpi", "cuVS, exact", "cuVS, NN-descent"


def grown(rows: Array, count: int) -> Array:
    """The real rows, and after them blends that lie up to halfway from one of them to another."""
    source, parts = torch.from_numpy(rows).cuda(), [rows[:count]]
    torch.manual_seed(0)
    for first in range(len(rows), count, len(rows)):
        size = min(len(rows), count - first)
        others = source[torch.randint(len(rows), (size,), device="cuda")]
        parts.append(source[:size].lerp(others, torch.rand(size, 1, device="cuda") / 2).cpu().numpy())
    return np.concatenate(parts)


def descend(rows: Array) -> tuple[float, Array]:
    nn_descent = importlib.import_module("cuvs.neighbors.nn_descent")
    start = time.perf_counter()
    index = nn_descent.build(nn_descent.IndexParams(graph_degree=32, intermediate_graph_degree=64), rows)
    graph = np.array(index.graph[:, :K])
    return time.perf_counter() - start, graph


def measure(rows: Array) -> tuple[dict[str, float], output.Row]:
    workload = Workload("graph", rows, rows, is_self_join=True)
    checked = checked_queries(workload, 100)
    right = truth.true_neighbors_of_any_data(workload, checked, K)
    torch.cuda.empty_cache()
    with ours.Library() as library:
        # Above a few seconds, what a warm-up would save is lost in the noise.
        outcome = (library.measure if len(rows) < 3_000_000 else library.search)(workload, K)
    exact = peers.measure(peers.CUVS, workload, K + 1, checked, 1.7e10)
    torch.cuda.empty_cache()
    descent_seconds, graph = descend(rows)
    seconds = {US: outcome.seconds, EXACT: exact.seconds, DESCENT: descent_seconds}
    recall = np.mean([np.isin(true, found).mean() for true, found in zip(right, graph[checked], strict=True)])
    return seconds, {
        "rows": f"{len(rows):,}",
        **{f"{name}, s": f"{value:.3g}" for name, value in seconds.items()},
        "its recall": f"{recall:.3f}",
        "our wrong lists in 100": str(wrong_lists(outcome.neighbors[checked], right)),
    }


def crossing(times: dict[int, dict[str, float]]) -> str:
    """Both times are taken to follow a power of the rows between two sizes, and beyond the last."""
    lags = [(math.log(rows), math.log(seconds[US] / seconds[DESCENT])) for rows, seconds in times.items()]
    steps = list(pairwise(lags))
    (small, before), (large, after) = next((step for step in steps if step[1][1] >= 0), steps[-1])
    rows = math.exp(small + (large - small) * before / (before - after))
    return f"NN-descent overtakes knn_mpi at {rows:,.0f} rows" + (", extrapolated" if after < 0 else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=Path, help="a .npy file of real rows, which are blended to make more")
    parser.add_argument("--sizes", nargs="+", type=int, default=[250_000, 780_000, 2_500_000, 10_000_000])
    parser.add_argument("--plot", type=Path, default=Path("graph.png"))
    options = parser.parse_args()

    rows = grown(np.load(options.rows).astype(np.float32), max(options.sizes))
    descend(rows[:20_000])
    times, table = {}, []
    for size in sorted(options.sizes):
        times[size], row = measure(rows[:size])
        table.append(row)
        print(*row.values(), sep="; ", flush=True)
    print(output.markdown(f"Graphs of {options.rows.stem} at k={K}. {crossing(times)}", table))

    figure, axes = plt.subplots(figsize=(6, 4), layout="constrained")
    for name in (US, EXACT, DESCENT):
        axes.loglog(list(times), [seconds[name] for seconds in times.values()], "o-", label=name)
    for (size, seconds), row in zip(times.items(), table, strict=True):
        axes.annotate(row["its recall"], (size, seconds[DESCENT]), (-12, 7), textcoords="offset points")
    title = f"{torch.cuda.get_device_name()}: {rows.shape[1]} columns, k={K}"
    axes.set(xlabel="rows", ylabel="seconds, host memory to host memory", title=title)
    axes.legend(title="Numbers give the recall", frameon=False)
    figure.savefig(options.plot, dpi=110)


if __name__ == "__main__":
    main()
