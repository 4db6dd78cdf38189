#!/usr/bin/env python3
"""Times few-column work over ranks and beyond memory, on clustered 3-D points. See docs/performance.md."""

import argparse
import resource
import shutil
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import output
from launch import Launcher, Report
from points import clustered

QUESTION = ["-k", "16", "--kth-only", "--backend", "cpu", "--threads", "1", "--split", "train"]


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def search(launcher: Launcher, ranks: int, options: list[str]) -> tuple[float, float, Report]:
    """The medians of three runs' seconds and processor seconds, launch included, and the last report.
    A run of over half a minute is not repeated."""
    seconds: list[float] = []
    work = []
    while len(seconds) < 3 and max(seconds, default=0) <= 30:
        before = processor_seconds()
        timing = launcher.search(ranks, ["--train", str(launcher.folder / "points.npy"), *QUESTION, *options])
        seconds.append(timing.wall_seconds)
        work.append(processor_seconds() - before)
    return statistics.median(seconds), statistics.median(work), timing.reports[0]


def unevenness(report: Report, field: str) -> str:
    each = [rank.get(field, 0) for rank in report["ranks"]]
    return f"{max(each) / statistics.mean(each):.2f}" if len(each) > 1 and any(each) else ""


def over_ranks(launcher: Launcher, rows: int, rank_counts: list[int]) -> Iterator[output.Row]:
    np.save(launcher.folder / "points.npy", clustered(rows, 3))
    runs = {ranks: search(launcher, ranks, []) for ranks in sorted({1, *rank_counts})}
    for ranks, (seconds, work, report) in runs.items():
        yield {
            "ranks": str(ranks),
            "seconds": f"{seconds:.1f}",
            "speed-up": f"{runs[1][0] / seconds:.1f}",
            "processor work, × one rank's": f"{work / runs[1][1]:.2f}",
            "most rows, × the mean": unevenness(report, "bucket_rows"),
            "written": unevenness(report, "bytes_written"),
            "received": unevenness(report, "bytes_received"),
        }


def beyond_memory(launcher: Launcher, rows: int, memory: str) -> Iterator[output.Row]:
    for count in (rows, 10 * rows):
        np.save(launcher.folder / "points.npy", clustered(count, 3))
        seconds, _, report = search(launcher, 1, ["--memory", memory])
        yield {
            "rows": f"{count:,}",
            "seconds": f"{seconds:.1f}",
            "MB spilled": f"{report['bytes_spilled'] / 1e6:,.0f}",
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=shutil.which("knn_mpi") or "build/bin/knn_mpi")
    parser.add_argument("--launcher", default="mpirun -n {ranks} --bind-to none", help="for one node")
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--ranks", type=int, nargs="+", default=[4, 8, 64])
    parser.add_argument("--memory", default="32M", help="for a third of the rows and ten times that, or none")
    parser.add_argument("--scratch", type=Path, help="where the data goes")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
        launcher = Launcher(options.launcher, max(options.ranks), options.program, Path(folder))
        print(
            output.markdown("Over ranks", list(over_ranks(launcher, options.rows, options.ranks))), flush=True
        )
        if options.memory == "none":
            return
        small = list(beyond_memory(launcher, options.rows // 3, options.memory))
        print(output.markdown(f"In {options.memory} of memory", small))


if __name__ == "__main__":
    main()
