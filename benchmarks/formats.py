"""How quickly the program reads each format and writes each table, at two sizes, and in how much memory."""

import argparse
import gzip
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse
from astropy.table import Table
from numpy.typing import NDArray
from safetensors.numpy import save_file

Rows = NDArray[np.float32]


def as_table(rows: Rows) -> pa.Table:
    offsets = np.arange(len(rows) + 1, dtype=np.int32) * rows.shape[1]
    return pa.table({"e": pa.ListArray.from_arrays(offsets, rows.ravel())})


def write_stream(path: str, rows: Rows) -> None:
    table = as_table(rows)
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=1000)


def write_feather(path: str, rows: Rows) -> None:
    table = as_table(rows)
    with pa.ipc.new_file(path, table.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
        writer.write_table(table, max_chunksize=4096)


def write_sparse(path: str, rows: Rows) -> None:
    matrix = scipy.sparse.csr_matrix(rows * (rows > np.quantile(rows[:100], 0.9)))
    with h5py.File(path, "w") as file:
        for part in ["data", "indices", "indptr"]:
            file.create_dataset(f"X/{part}", data=getattr(matrix, part), compression="gzip")
        file["X"].attrs.update({"encoding-type": "csr_matrix", "shape": matrix.shape})


def write_text(path: str, rows: Rows) -> None:
    with gzip.open(path, "wt", compresslevel=1) as file:
        np.savetxt(file, rows, "%.4f", ",")


WRITERS: dict[str, Callable[[str, Rows], object]] = {
    "rows.npy": np.save,
    "snappy.parquet": lambda path, rows: pq.write_table(as_table(rows), path),
    "zstd.parquet": lambda path, rows: pq.write_table(as_table(rows), path, 10_000, compression="zstd"),
    "stream.arrow": write_stream,
    "lz4.feather": write_feather,
    "rows.fits:e": lambda path, rows: Table({"e": rows}).write(path),
    "rows.safetensors": lambda path, rows: save_file({"e": rows}, path),
    "deflated.npz": np.savez_compressed,
    "sparse.h5ad": write_sparse,
    "rows.csv.gz": write_text,
}


def run(*words: object) -> tuple[float, float]:
    """The least seconds of three runs, and the peak mebibytes."""
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        # GNU time, since a child's peak would start at that of this process.
        subprocess.run(
            ["time", "-f", "%M", "-o", "peak", *map(str, words), "--overwrite", "--quiet"], check=True
        )
        seconds.append(time.perf_counter() - start)
    return min(seconds), int(Path("peak").read_text()) / 1024


def pyarrow_seconds(path: str) -> float:
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        pq.read_table(path)
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def measure(program: str, rows: Rows, memory: str) -> dict[str, tuple[float, float]]:
    found = {}
    np.save("query.npy", rows[:1])
    search = [
        program,
        "--query",
        "query.npy",
        "-k",
        1,
        "--backend",
        "cpu",
        "--memory",
        memory,
        "-o",
        "out.h5",
    ]
    for source, write in WRITERS.items():
        path = source.split(":")[0]
        write(path, rows)
        found[source] = run(*search, "--train", source)
        if path.endswith(".parquet"):
            found[f"pyarrow alone, {path}"] = pyarrow_seconds(path), float("nan")
        Path(path).unlink()

    np.save("points.npy", np.random.default_rng(1).random((10 * len(rows), 3)))
    np.save("ids.npy", np.char.add(b"document-", np.arange(10 * len(rows)).astype("S9")))
    run(program, "--train", "points.npy", "-k", 5, "--backend", "cpu", "-o", "near.h5")
    for name, suffix in [("csv", "csv"), ("parquet", "parquet"), ("anndata", "h5ad")]:
        export = [program, "export", "near.h5", "--train-ids", "ids.npy", "-o", f"table.{suffix}"]
        found[f"export --format {name}"] = run(*export, "--format", name)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=Path, help="a .npy file of float32 rows")
    parser.add_argument("--program", default=shutil.which("knn_mpi") or "build/bin/knn_mpi")
    parser.add_argument("--memory", default="256M")
    options = parser.parse_args()
    rows, program = np.load(options.rows), os.path.abspath(options.program)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        small, large = (
            measure(program, rows[:count], options.memory) for count in [len(rows) // 10, len(rows)]
        )
    print(f"| {len(rows):,} x {rows.shape[1]} | a tenth, s | all, s | a tenth, MiB | all, MiB |")
    print("|---|---|---|---|---|")
    for name, (seconds, peak) in large.items():
        print(f"| {name} | {small[name][0]:.2f} | {seconds:.2f} | {small[name][1]:.0f} | {peak:.0f} |")


if __name__ == "__main__":
    main()
