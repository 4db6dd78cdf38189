"""Runs knn_mpi from outside. KNN_MPI names the program, and KNN_TEST_BACKEND the back end (cpu)."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np

CHECKOUT = Path(__file__).resolve().parents[2]
PROGRAM = str(Path(os.environ.get("KNN_MPI", CHECKOUT / "build/bin/knn_mpi")).resolve())
MPIEXEC = os.environ.get("KNN_TEST_MPIEXEC", "mpirun")
BACKEND = os.environ.get("KNN_TEST_BACKEND", "cpu")
SANITIZED = os.environ.get("KNN_TEST_SANITIZED") == "1"

ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "HWLOC_COMPONENTS": "-opencl",
    # mpirun otherwise pauses for two seconds after a rank fails.
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    # The ranks share this machine, and on some, Open MPI 5 complains about network interfaces it never uses.
    "OMPI_MCA_btl": "^tcp",
} | dict(os.environ)

SEARCH = f"--train train.h5 --query query.h5 -k 5 -o out.h5 --backend {BACKEND}"


# Open MPI leaks, and telling its leaks from ours takes whole stacks, which cost seconds a launch. So runs
# with no launcher, which do not start it, are all checked for leaks, and runs with one only on request.
IGNORE_LEAKS = ["LSAN_OPTIONS=detect_leaks=0"]
FIND_OUR_LEAKS = [
    "ASAN_OPTIONS=fast_unwind_on_malloc=0",
    f"LSAN_OPTIONS=print_suppressions=0:suppressions='{Path(__file__).with_name('open_mpi_leaks.txt')}'",
]


def words(arguments, ranks=None, leaks=IGNORE_LEAKS):
    """With `ranks` left out there is no launcher."""
    launcher = [MPIEXEC, "-n", str(ranks), "env", *leaks] if ranks else []
    return [*launcher, PROGRAM, *shlex.split(arguments)]


def knn(arguments="", ranks=None, code=0, leaks=IGNORE_LEAKS, **variables):
    finished = subprocess.run(
        words(arguments, ranks, leaks),
        env=ENVIRONMENT | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=120,
    )
    assert finished.returncode == code, finished.stdout + finished.stderr
    assert "Sanitizer" not in finished.stderr and "runtime error" not in finished.stderr
    return finished


def reads(name):
    """Whether this build has an optional format."""
    return name in knn("--version").stdout.splitlines()[1]


def peak_mebibytes(arguments, code=0):
    """Measured from a small parent, since a child's peak starts at its parent's."""
    script = (
        f"import resource, subprocess, sys; assert subprocess.call(sys.argv[1:]) == {code}; "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    output = subprocess.check_output([sys.executable, "-c", script, *words(arguments)], env=ENVIRONMENT)
    return int(output.split()[-1]) / 1024


def folder_content():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def error_of(arguments, ranks=None, code=2, **variables):
    """The one error message of a run that fails, and leaves every file as it was."""
    before = folder_content()
    stderr = knn(arguments, ranks, code, **variables).stderr
    assert folder_content() == before
    assert stderr.count("knn_mpi: error: ") == 1, stderr
    assert "MPI_ABORT" not in stderr and "HDF5-DIAG" not in stderr
    return stderr.split("knn_mpi: error: ")[1].split("\n-----")[0]


def random_rows(rows, columns, seed):
    """Small whole numbers: numpy's sums of them are exact, and ties are common."""
    return np.random.default_rng(seed).integers(-9, 10, (rows, columns)).astype(np.float32)


def write_rows(path, rows, dataset="x", **storage):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "a") as file:
        if dataset in file:
            del file[dataset]
        file.create_dataset(dataset, data=rows, **storage)


def read_rows(path, dataset):
    with h5py.File(path, "r") as file:
        return file[dataset][...]


def all_distances(train, query, metric, box=0):
    x, q = train.astype(np.float64), query.astype(np.float64)
    if metric == "inner-product":
        return 0.0 - q @ x.T
    if metric == "cosine":
        return 1 - q @ x.T / np.outer(np.linalg.norm(q, axis=1), np.linalg.norm(x, axis=1))
    gaps = np.abs(q[:, None] - x[None])
    if np.any(box):
        period = np.where(np.equal(box, 0), np.inf, box)
        gaps = np.minimum(gaps % period, period - gaps % period)
    if metric == "manhattan":
        return gaps.sum(axis=2)
    if metric == "chebyshev":
        return gaps.max(axis=2)
    squares = np.square(gaps).sum(axis=2)
    return np.sqrt(squares) if metric == "euclidean" else squares


def assert_nearest(path, train, query, k, metric="euclidean", without_self=False, box=0):
    table = all_distances(train, query, metric, box)
    if without_self:
        np.fill_diagonal(table, np.inf)
    nearest = np.argsort(table, axis=1, kind="stable")[:, :k]
    expected = np.take_along_axis(table, nearest, axis=1)
    neighbors, distances = read_rows(path, "neighbors"), read_rows(path, "distances")
    if metric == "cosine":  # numpy rounds differently here, so near ties may fall either way
        np.testing.assert_allclose(distances, expected, rtol=0, atol=1e-14)
        np.testing.assert_allclose(np.take_along_axis(table, neighbors, axis=1), expected, rtol=0, atol=1e-14)
    else:
        np.testing.assert_array_equal(neighbors, nearest)
        np.testing.assert_array_equal(distances, expected)
