#!/usr/bin/env python3
"""Times searches of real rows against their whole matrix product by cuBLAS. See docs/performance.md."""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import ceilings
import numpy as np
import ours
import output
import truth
from workload import Workload, checked_queries, wrong_lists

K = 15


def cases(path: Path) -> Iterator[tuple[str, Workload, int]]:
    rows = np.load(path).astype(np.float32)
    whole = Workload(path.stem, rows, rows, is_self_join=True)
    yield "self-join", whole, K
    yield "self-join", whole, 100
    yield "as separate queries", replace(whole, is_self_join=False), K
    yield "100,000 queries", replace(whole, is_self_join=False).first_queries(100_000), 1000
    repeated = rows.copy()
    repeated[::10] = rows[0]
    yield "self-join, a tenth equal", replace(whole, train=repeated, queries=repeated), K


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="+", type=Path, help=".npy files with a point in each row")
    paths = parser.parse_args().rows

    best = ceilings.best_teraflops()
    table = []
    with ours.Library() as library:
        for path in paths:
            for name, workload, k in cases(path):
                outcome = library.measure(workload, k)
                checked = checked_queries(workload, 200)
                right = truth.true_neighbors_of_any_data(workload, checked, k)
                wrong = wrong_lists(outcome.neighbors[checked], right)
                table.append(
                    {
                        "case": f"{workload.name}, {name}, k={k}",
                        "seconds": f"{outcome.seconds:.3f}",
                        "scan, s": f"{outcome.scan_seconds:.3f}",
                        "filter": outcome.filter,
                        "re-ranked a query": f"{outcome.reranked_per_query:,.0f}",
                        f"wrong in {len(checked):,}": str(wrong),
                        "product ÷ ours": f"{workload.teraflops(outcome.seconds) / best:.2f}",
                    }
                )
    print(output.markdown(f"Real rows; cuBLAS reached {best:.0f} TFLOP/s", table))


if __name__ == "__main__":
    main()
