#!/usr/bin/env python3
"""Times knn_mpi beside its peers on one GPU, prints tables, and draws a plot. See docs/performance.md."""

import argparse
import tempfile
from pathlib import Path

import output
import torch
from suites import SUITES, Settings
from workload import FASHION_MNIST


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    names = ["A", "B", "C", "fashion"]
    add = parser.add_argument
    add("--suites", nargs="+", choices=SUITES, default=list(SUITES), help="what to measure")
    add("--workloads", nargs="+", choices=names, default=names, help="for the peers and profile suites")
    add("-k", dest="ks", nargs="+", type=int, default=[10, 100, 1000], help="likewise")
    add("--timed-pairs", type=float, default=1.7e10, help="time a peer on about this many pairs")
    add("--programs", type=Path, default=Path("build/bin"), help="holds knn_mpi")
    add("--out", type=Path, default=Path("build/benchmark"), help="receives tables.md and peers.png")
    add("--scratch", type=Path, default=Path(tempfile.gettempdir()), help="for 21 GB of temporary files")
    add("--fashion-mnist", type=Path, default=FASHION_MNIST, help="its .gz files")
    options = vars(parser.parse_args())
    suites = options.pop("suites")
    settings = Settings(**options)

    if not (settings.programs / "knn_mpi").exists():
        parser.error(f"{settings.programs} has no knn_mpi. Build it, or pass --programs.")
    if (
        "fashion" in settings.workloads
        and {"peers", "profile"} & set(suites)
        and not settings.fashion_mnist.is_dir()
    ):
        parser.error(
            f"{settings.fashion_mnist} is missing. Install dataset-fashion-mnist, or choose --workloads."
        )
    if not torch.cuda.is_available():
        parser.error("torch finds no CUDA GPU. Run this on a GPU node.")

    settings.out.mkdir(parents=True, exist_ok=True)
    with (settings.out / "tables.md").open("w", buffering=1) as file:
        file.write(f"# {torch.cuda.get_device_name()}, torch {torch.__version__}\n")
        for suite in suites:
            for title, rows in SUITES[suite](settings):
                table = output.markdown(title, rows)
                print(table, flush=True)
                file.write(table)
            torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
