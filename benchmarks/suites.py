"""The measurements. Each suite yields titled tables."""

import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import ceilings
import h5py
import ours
import output
import peers
import points
import synthetic
import torch
import truth
from output import Row
from workload import Array, Workload, checked_queries, fashion_mnist, wrong_lists

Tables = Iterator[tuple[str, list[Row]]]
US = "knn_mpi"


@dataclass(frozen=True)
class Settings:
    programs: Path
    out: Path
    scratch: Path
    fashion_mnist: Path
    workloads: list[str]
    ks: list[int]
    timed_pairs: float

    def each_workload(self) -> Iterator[Workload]:
        for name in self.workloads:
            torch.cuda.empty_cache()
            yield fashion_mnist(self.fashion_mnist) if name == "fashion" else synthetic.standard(name)

    def each_case(self, workload: Workload) -> Iterator[tuple[str, Workload, int]]:
        for k in self.ks:
            queries = len(workload.queries) // (10 if k >= 1000 else 1)
            yield f"{workload.name}, k={k}", workload.first_queries(queries), k


def _details(outcome: ours.Outcome) -> Row:
    return {
        "seconds": f"{outcome.seconds:.3f}",
        "filter": outcome.filter,
        "re-ranked a query": f"{outcome.reranked_per_query:,.0f}",
        "longest launch, ms": f"{outcome.longest_launch_seconds * 1e3:.0f}",
    }


def _peer_cells(
    settings: Settings, workload: Workload, k: int, checked: Array, right: Array
) -> tuple[Row, dict[str, float]]:
    """Each peer's cell of the table, and the rates of those that ran."""
    cells, rates = {}, {}
    for peer in peers.PEERS:
        if not peer.is_installed() or k > peer.max_k:
            cells[peer.name] = "not run" if peer.is_installed() else "absent"
            continue
        try:
            outcome = peers.measure(peer, workload, k, checked, settings.timed_pairs)
        except Exception as error:  # one peer's limits must not cost the whole table
            print(f"{peer.name} failed: {error}", file=sys.stderr)
            cells[peer.name] = "failed"
            continue
        rates[peer.name] = workload.teraflops(outcome.seconds)
        cells[peer.name] = f"{rates[peer.name]:.1f} ({wrong_lists(outcome.checked_neighbors, right)})"
    return cells, rates


def against_peers(settings: Settings) -> Tables:
    best = ceilings.best_teraflops()
    cublas = {"best shape": f"{best:.0f}"}
    rates: dict[str, dict[str, float]] = {}
    table, details = [], []
    for whole in settings.each_workload():
        columns = whole.train.shape[1]
        cublas[f"{columns} columns"] = f"{ceilings.cublas_teraflops(16384, columns):.0f}"
        for case, workload, k in settings.each_case(whole):
            checked = checked_queries(workload)
            right = truth.true_neighbors(workload, checked, k)
            with ours.Library() as library:
                outcome = library.measure(workload, k)
            rate = workload.teraflops(outcome.seconds)
            cells, theirs = _peer_cells(settings, workload, k, checked, right)
            rates[case] = {US: rate} | theirs
            row = {"case": case, US: f"{rate:.0f} ({wrong_lists(outcome.neighbors[checked], right)})"} | cells
            if peers.FAISS.name in theirs:
                row["× FAISS"] = f"{rate / theirs[peers.FAISS.name]:.1f}"
            table.append(row | {"× best peer": f"{rate / max(theirs.values()):.1f}"})

            with tempfile.TemporaryDirectory(dir=settings.scratch) as folder:
                inputs = ours.save_inputs(workload, Path(folder))
                process_seconds, _ = ours.run_process(settings.programs, inputs, workload.metric, k)
            row = {"case": case, **_details(outcome), "of cuBLAS's best": f"{rate / best:.0%}"}
            row["whole process, s"] = f"{process_seconds:.2f}"
            details.append(
                row | {"queries for peers": f"{peers.timed_queries(workload, settings.timed_pairs):,}"}
            )
            print(*table[-1].values(), *details[-1].values(), sep="; ", flush=True)
    output.plot(rates, best, torch.cuda.get_device_name(), settings.out / "peers.png")
    yield "TFLOP/s (wrong lists in 1,000)", table
    yield "knn_mpi in those runs", details
    yield "cuBLAS float16, TFLOP/s", [cublas]


def streaming(settings: Settings) -> Tables:
    workload = synthetic.standard("C")
    with ours.Library() as library:
        resident = library.measure(workload, 10)
        streamed = library.measure(workload, 10, device_memory=workload.train.nbytes // 4)
    if (resident.neighbors != streamed.neighbors).any():
        raise RuntimeError("streaming changed the neighbours")
    cost = f"{streamed.seconds / resident.seconds - 1:+.1%}"
    yield (
        "C at k=10",
        [
            {"training rows": "resident", **_details(resident)},
            {"training rows": "through a quarter of their size", **_details(streamed), "cost": cost},
        ],
    )


def reading(settings: Settings) -> Tables:
    block_rows, blocks, columns = 1_000_000, 40, 128
    with tempfile.TemporaryDirectory(dir=settings.scratch) as folder:
        path = Path(folder) / "inputs.h5"
        with h5py.File(path, "w") as file:
            file["test"] = synthetic.to_host(synthetic.clustered_block(1000, columns, 2))
            train = file.create_dataset("train", (blocks * block_rows, columns), "f4")
            for i in range(blocks):
                block = synthetic.clustered_block(block_rows, columns, 10 + i)
                train[i * block_rows : (i + 1) * block_rows] = synthetic.to_host(block)
        os.sync()
        size = path.stat().st_size
        read = max(ceilings.read_bytes_a_second(path) for _ in range(3))
        copy = ceilings.copy_bytes_a_second()
        runs = [ours.run_process(settings.programs, path, "euclidean", 10) for _ in range(3)]
    wall, report = sorted(runs, key=lambda run: run[1]["seconds"]["scan"])[1]
    rate = size / report["seconds"]["scan"]
    row = {"host reads, GB/s": f"{read / 1e9:.1f}", "copies to the GPU, GB/s": f"{copy / 1e9:.1f}"}
    row |= {"the scan, GB/s": f"{rate / 1e9:.1f}", "of the lower": f"{rate / min(read, copy):.0%}"}
    yield (
        f"1,000 queries on {size / 1e9:.1f} GB in the page cache",
        [row | {"whole process, s": f"{wall:.2f}"}],
    )


def hard_data(settings: Settings) -> Tables:
    rows, columns, queries, k = 1_000_000, 128, 100_000, 10
    easy = synthetic.clustered("A", rows, columns, queries)
    table = []
    easy_seconds = 0.0
    for kind in (None, *synthetic.HARD_KINDS):
        workload = synthetic.hard(kind, rows, columns, queries) if kind else easy
        checked = checked_queries(workload, 100)
        with ours.Library() as library:
            outcome = library.measure(workload, k)
        easy_seconds = easy_seconds or outcome.seconds
        theirs = peers.measure(peers.TORCH_FLOAT32, workload, k, checked, settings.timed_pairs)
        wrong = wrong_lists(
            outcome.neighbors[checked], truth.true_neighbors_of_any_data(workload, checked, k)
        )
        table.append(
            {
                "data": workload.name,
                **_details(outcome),
                "× A's time": f"{outcome.seconds / easy_seconds:.1f}",
            }
            | {"× torch f32's time": f"{outcome.seconds / theirs.seconds:.2f}", "wrong in 100": str(wrong)}
        )
    yield "Hard data: 1M × 128, 100,000 queries, k=10", table


def scaling(settings: Settings) -> Tables:
    """The budget holds neither training set."""
    budget, table = 1 << 30, []
    for rows in (2_000_000, 20_000_000):
        workload = synthetic.clustered("scaling", rows, 128, 100_000)
        with ours.Library() as library:
            library.search(
                workload.first_queries(1000), 10, device_memory=budget
            )  # loads the kernels, which stay
        free_bytes = torch.cuda.mem_get_info()[0]
        with ours.Library() as library:
            outcome = library.measure(workload, 10, device_memory=budget)
            used_bytes = free_bytes - torch.cuda.mem_get_info()[0]
        table.append(
            {"rows": f"{rows:,}", **_details(outcome), "GPU memory, MiB": f"{used_bytes / 2**20:.0f}"}
        )
    yield "128 columns, 100,000 queries, k=10, a device budget of 1024 MiB", table


def through_opencl(settings: Settings) -> Tables:
    table, k = [], 10
    narrow, wide = (synthetic.clustered(f"{n} columns", 1_000_000, n, 1_000_000) for n in (10, 128))
    for workload in (narrow, wide, replace(wide, name="a self-join", queries=wide.train, is_self_join=True)):
        checked = checked_queries(workload)
        with ours.Library("opencl") as library:
            outcome = library.measure(workload, k)
        right = truth.true_neighbors(workload, checked, k + workload.is_self_join)
        wrong = wrong_lists(outcome.neighbors[checked], right[:, -k:])
        row = {"data": workload.name, **_details(outcome), "wrong in 1,000": str(wrong)}
        for peer in (peers.TORCH_FLOAT32, peers.FAISS):
            row[f"× {peer.name}"] = "absent"
            if peer.is_installed():
                theirs = peers.measure(peer, workload, k, checked, settings.timed_pairs)
                row[f"× {peer.name}"] = f"{theirs.seconds / outcome.seconds:.1f}"
        table.append(row)
    yield "OpenCL: 1M rows, 1M queries, k=10", table


def _profiled(case: str, workload: Workload, k: int) -> Row:
    with ours.Library() as library:
        library.search(workload, k)
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
            outcome = library.search(workload, k)
    milliseconds = {"call": outcome.seconds * 1e3, "scan": outcome.scan_seconds * 1e3}
    milliseconds["read_wait"] = outcome.read_wait_seconds * 1e3
    for event in profiler.key_averages():
        if name := re.search(r"\w+(?=_kernel)|RadixSort|HtoD|DtoH", event.key):
            milliseconds[name[0]] = milliseconds.get(name[0], 0) + event.device_time_total / 1e3
    return {"case": case} | {name: f"{value:.1f}" for name, value in milliseconds.items()}


def profile(settings: Settings) -> Tables:
    table = [_profiled(*case) for whole in settings.each_workload() for case in settings.each_case(whole)]
    yield "Milliseconds in each kernel and copy", table


def profile_trees(settings: Settings) -> Tables:
    cases = (
        (points.self_join("uniform", 10_000_000), 30),
        (points.train_and_queries("uniform", 2_000_000, 10_000_000, 10), 10),
    )
    table = [_profiled(f"{workload.name}, k={k}", workload, k) for workload, k in cases]
    yield "Few columns: milliseconds in each kernel and copy", table


SUITES: dict[str, Callable[[Settings], Tables]] = {
    "peers": against_peers,
    "streaming": streaming,
    "reading": reading,
    "hard": hard_data,
    "scaling": scaling,
    "opencl": through_opencl,
    "profile": profile,
    "trees": profile_trees,
}
