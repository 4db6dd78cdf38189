#!/usr/bin/env python3
"""Measures strong and weak scaling over ranks, under mpirun or srun. See docs/performance.md."""

import argparse
import importlib.util
import os
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import output
from launch import Launcher, Timing, resources_of

VERIFIED_QUERIES = 5

# The efficiency at each rank count.
Curve = dict[int, float]


def median(timings: Sequence[Timing]) -> Timing:
    return sorted(timings, key=lambda timing: timing.seconds)[(len(timings) - 1) // 2]


def same_bits(timings: Sequence[Timing], what: str) -> None:
    """A result holds no time or rank count, so whole files can be compared."""
    if len({timing.digest for timing in timings}) > 1:
        raise SystemExit(f"The results of {what} differ. This is a fault in knn_mpi or the hardware.")


@dataclass(frozen=True)
class Study:
    launcher: Launcher
    rank_counts: list[int]  # ascending
    rows: int
    queries: int
    repeats: int
    question: list[str]  # the arguments that every search has
    resources: list[str]  # those that only a search on ranks has

    def search(self, ranks: int, split: str, *options: str, verified_queries: int = 0) -> Timing:
        arguments = [*self.question, *self.resources, "--split", split, *options]
        return self.launcher.search(ranks, arguments, verified_queries)

    def strong(self, split: str) -> dict[int, list[Timing]]:
        """The whole search on each rank count. They take turns, so that a slow spell harms all alike."""
        turns = [
            {ranks: self.search(ranks, split) for ranks in self.rank_counts} for _ in range(self.repeats)
        ]
        return {ranks: [turn[ranks] for turn in turns] for ranks in self.rank_counts}

    def weak_share(self, split: str, ranks: int) -> int:
        """The rows or queries that are in proportion to the ranks: the most ranks have them all."""
        return (self.rows if split == "train" else self.queries) * ranks // self.rank_counts[-1]

    def weak(self, split: str, ranks: int) -> Timing:
        """No other rank count answers this question, so the reference checks it."""
        share = ["--train-rows" if split == "train" else "--query-rows", f"0:{self.weak_share(split, ranks)}"]
        timings = [
            self.search(ranks, split, *share, verified_queries=0 if turn else VERIFIED_QUERIES)
            for turn in range(self.repeats)
        ]
        same_bits(timings, f"repeated searches on {ranks} ranks")
        return median(timings)

    def against_parts(self, ranks: int) -> output.Row:
        together, alone = [], []
        for _ in range(self.repeats):
            together.append(self.search(ranks, "train"))
            edges = [self.rows * rank // ranks for rank in range(ranks + 1)]
            searches = [
                [*self.question, *resources_of(rank), "--train-rows", f"{edges[i]}:{edges[i + 1]}"]
                for i, rank in enumerate(together[-1].reports[0]["ranks"])
            ]
            alone.append(self.launcher.search_alone(searches))
        job, parts = median(together), median(alone)
        return {
            "ranks": str(ranks),
            "one job, s": f"{job.seconds:.2f}",
            "independent, s": f"{parts.seconds:.2f}",
            "speed": f"{parts.seconds / job.seconds:.0%}",
            "speed with launch": f"{parts.wall_seconds / job.wall_seconds:.0%}",
            "re-ranked a query": f"{reranked(job) / self.queries:,.0f}",
            "by independent": f"{reranked(parts) / self.queries:,.0f}",
        }


def reranked(timing: Timing) -> int:
    return sum(report["pairs"]["reranked"] for report in timing.reports)


def describe(split: str, ranks: int, timing: Timing, efficiency: float, queries: int) -> output.Row:
    return {
        "split": split,
        "ranks": str(ranks),
        "seconds": f"{timing.seconds:.2f}",
        "with launch": f"{timing.wall_seconds:.2f}",
        "efficiency": f"{efficiency:.0%}",
        "re-ranked a query": f"{reranked(timing) / queries:,.0f}",
        "MB exchanged": f"{timing.reports[0]['bytes_exchanged'] / 1e6:,.1f}",
    }


def measure(study: Study, splits: Sequence[str], suites: Sequence[str]) -> tuple[str, dict[str, Curve]]:
    """The tables, and the curves of the plot."""
    fewest, most = study.rank_counts[0], study.rank_counts[-1]
    tables: dict[str, list[output.Row]] = {}
    curves: dict[str, Curve] = {}
    whole: list[Timing] = []

    def add(title: str, row: output.Row) -> None:
        tables.setdefault(title, []).append(row)
        print(title, *(f"{name} {value}" for name, value in row.items()), sep="; ", flush=True)

    def add_point(
        kind: str, split: str, ranks: int, timing: Timing, ideal_seconds: float, queries: int
    ) -> None:
        efficiency = ideal_seconds / timing.seconds
        curves.setdefault(f"{kind}, --split {split}", {})[ranks] = efficiency
        add(f"{kind} scaling", describe(split, ranks, timing, efficiency, queries))

    for split in splits if "strong" in suites else []:
        runs = study.strong(split)
        whole += [timing for timings in runs.values() for timing in timings]
        same_bits(whole, "one search on several rank counts and splits")
        for ranks, timings in runs.items():
            ideal_seconds = median(runs[fewest]).seconds * fewest / ranks
            add_point("Strong", split, ranks, median(timings), ideal_seconds, study.queries)
    for split in splits if "weak" in suites else []:
        medians = {ranks: study.weak(split, ranks) for ranks in study.rank_counts}
        for ranks, timing in medians.items():
            queries = study.queries if split == "train" else study.weak_share(split, ranks)
            add_point("Weak", split, ranks, timing, medians[fewest].seconds, queries)
    for ranks in study.rank_counts if "independent" in suites else []:
        if ranks > 1 or most == 1:
            add("--split train against independent searches of the parts", study.against_parts(ranks))

    text = "".join(output.markdown(title, rows) for title, rows in tables.items())
    if whole:
        first = whole[0].reports[0]["ranks"][0]
        text += f"\nAll {len(whole)} results of strong scaling have the same bits.\n"
        text += f"Rank 0: {first['backend']}, {first['device']}, --threads {first['threads']}.\n"
    return text, curves


def plot(curves: dict[str, Curve], rank_counts: Sequence[int], title: str, path: Path) -> None:
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(7.5, 4.5), layout="constrained")
    for name, curve in curves.items():
        axes.plot(list(curve), [100 * share for share in curve.values()], marker="o", label=name)
    axes.axhline(100, color="grey", linestyle="--", label="ideal")
    axes.set_xscale("log", base=2)
    axes.set_xticks(rank_counts, map(str, rank_counts))
    axes.set(xlabel="ranks", ylabel="efficiency, %", ylim=(0, None), title=title)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    figure.savefig(path, dpi=110)


def count(text: str) -> int:
    if (number := int(text)) < 1:
        raise ValueError
    return number


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    suites, splits = ["strong", "weak", "independent"], ["train", "queries"]
    cores = len(os.sched_getaffinity(0))
    add = parser.add_argument
    add("--ranks", nargs="+", type=count, default=[1 << i for i in range(cores.bit_length())], help="counts")
    add("--suites", nargs="+", choices=suites, default=suites, help="what to measure")
    add("--splits", nargs="+", choices=splits, default=splits, help="for strong and weak scaling")
    add("--rows", type=count, default=1_000_000, help="in all; weak scaling gives them to the most ranks")
    add("--queries", type=count, default=10_000, help="likewise")
    add("--columns", type=count, default=128, help="of float32")
    add("--distribution", choices=["clustered", "uniform"], default="clustered", help="as for generate")
    add("-k", type=count, default=10, help="neighbours")
    add("--backend", default="auto", help="of every rank")
    add("--threads", type=count, default=1, help="a rank")
    add("--repeats", type=count, default=3, help="runs of each search, of which the median counts")
    add("--launcher", default="mpirun -n {ranks} --bind-to none", help="may also use {nodes}")
    add("--ranks-per-node", type=count, default=1, help="gives {nodes}")
    add("--program", default="build/bin/knn_mpi", help="a path, or a name on PATH")
    add("--out", type=Path, default=Path("build/benchmark"), help="receives scaling.md and scaling.png")
    add(
        "--scratch",
        type=Path,
        default=Path(tempfile.gettempdir()),
        help="for the data; all nodes must see it",
    )
    options = parser.parse_args()
    options.ranks = sorted(set(options.ranks))
    if not shutil.which(options.program):
        parser.error(f"{options.program} is no program. Build it, or name it with --program.")
    if "{ranks}" not in options.launcher or not shutil.which(shlex.split(options.launcher)[0]):
        parser.error("--launcher takes a command on PATH with {ranks} in it, such as 'srun -n {ranks}'.")
    if not options.scratch.is_dir():
        parser.error(f"{options.scratch} is no folder. Create it, or name another with --scratch.")
    if min(options.rows // options.k, options.queries) < options.ranks[-1]:
        parser.error("each rank needs k rows and a query. Raise --rows or --queries.")
    return options


def main() -> None:
    options = parse_options()
    title = f"{options.rows:,} x {options.columns}, {options.queries:,} queries, k={options.k}"
    most = options.ranks[-1]
    options.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="knn_scaling.", dir=options.scratch.resolve()) as folder:
        program = Path(shutil.which(options.program) or "").absolute()
        launcher = Launcher(options.launcher, options.ranks_per_node, program, Path(folder))
        recipe = [
            f"--{name}={vars(options)[name]}" for name in ("rows", "queries", "columns", "distribution")
        ]
        launcher.run(most, ["generate", *recipe, f"--shards={most}", "-o", f"{folder}/data"])
        Path(folder, "train.txt").write_text("data/train.*.h5\n")
        question = [
            "--train",
            f"@{folder}/train.txt",
            "--query",
            f"{folder}/data/query.h5",
            "-k",
            str(options.k),
        ]
        resources = ["--backend", options.backend, "--threads", str(options.threads)]
        study = Study(
            launcher, options.ranks, options.rows, options.queries, options.repeats, question, resources
        )
        tables, curves = measure(study, options.splits, options.suites)

    text = f"# {title}, {options.distribution}\n{tables}"
    print(f"\n{text}")
    (options.out / "scaling.md").write_text(text)
    if not importlib.util.find_spec("matplotlib"):
        print("There is no plot, since matplotlib is not installed.")
    elif curves:
        plot(curves, options.ranks, title, options.out / "scaling.png")


if __name__ == "__main__":
    main()
