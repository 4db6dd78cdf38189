"""An index over an mpi4py communicator. The test runs this file on three ranks."""

import subprocess
import sys

import knn_mpi
import numpy as np
import pytest
from reference import BACKEND, assert_nearest, distances_between, whole


def test_three_ranks():
    subprocess.run(
        ["mpiexec", "-n", "3", sys.executable, "-B", "-m", "mpi4py", __file__], check=True, timeout=300
    )


def on_each_rank(comm, columns):
    train, queries, labels = whole(500, columns), whole(30, columns, 1), np.array(list("abcde")).repeat(100)
    own = np.split(np.arange(500), [0, 320])[comm.rank]
    asked = np.split(queries, [21, 21])[comm.rank]
    index = knn_mpi.Index(train[own], groups=labels[own], comm=comm, backend=BACKEND)
    table = distances_between(train)[own]

    for bad, error in [(asked * np.nan, ValueError), ("no rows", TypeError)]:
        with pytest.raises(error):
            index.search(bad if comm.rank == 2 else asked, k=2)
    assert len(index) == 500
    assert_nearest(index.search(asked, k=7), distances_between(train, asked), 7)
    assert_nearest(index.search(k=3, group="other"), np.where(labels[own, None] == labels, np.inf, table), 3)
    radius = 3 * columns**0.5
    assert np.diff(index.within(None, radius)[0]).tolist() == (table <= radius).sum(1).tolist()
    assert index.components(0).tolist() == (train[own, None] == train).all(2).argmax(1).tolist()


if __name__ == "__main__":
    from mpi4py import MPI

    on_each_rank(MPI.COMM_WORLD, 3)
    on_each_rank(MPI.COMM_WORLD, 24)
