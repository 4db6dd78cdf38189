#!/usr/bin/env python3
"""Times a self-join as a tournament and in the plain loop. See docs/performance.md."""

import argparse
import os
import shutil
import tempfile
from pathlib import Path

import output
from launch import Launcher


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other arguments go to knn_mpi.")
    parser.add_argument("--program", type=Path, default=shutil.which("knn_mpi") or "build/bin/knn_mpi")
    parser.add_argument("--launcher", default="mpirun -n {ranks} --bind-to none", help="for one node")
    parser.add_argument("--ranks", type=int, default=1)
    parser.add_argument("--order", default="", help="in place of the plan's choice: 2, 3, 5 or 7")
    options, search = parser.parse_known_args()

    with tempfile.TemporaryDirectory() as folder:
        launcher = Launcher(options.launcher, options.ranks, options.program, Path(folder))
        timings = {}
        for name, setting in (("plain", "off"), ("tournament", options.order)):
            os.environ["KNN_TOURNAMENT"] = setting
            timings[name] = launcher.search(options.ranks, search)
    if timings["plain"].digest != timings["tournament"].digest:
        raise SystemExit("The two results differ.")
    table = [
        {
            "loop": name,
            "seconds": f"{timing.seconds:.2f}",
            "of the plain loop's": f"{timing.seconds / timings['plain'].seconds:.2f}",
            **{f"{phase}, s": f"{timing.reports[0]['seconds'][phase]:.2f}" for phase in ("scan", "merge")},
        }
        for name, timing in timings.items()
    ]
    print(output.markdown(f"{options.ranks} ranks: {' '.join(search)}", table))


if __name__ == "__main__":
    main()
