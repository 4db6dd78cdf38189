"""Runs the examples of docs/results.md as they are written there."""

from pathlib import Path

import h5py
import numpy as np
from manual import Page
from program import BACKEND, all_distances, knn, read_rows, write_rows

PAGE = Page("results.md")


def normal(rows, columns, seed):
    return np.random.default_rng(seed).standard_normal((rows, columns), np.float32)


def nearest(train, query, k, metric="euclidean"):
    table = all_distances(train, query, metric)
    return np.argsort(table, axis=1)[:, :k], np.sort(table, axis=1)[:, :k]


def test_reading_a_result(capsys):
    write_rows("a.h5", [[5.0], [6.0]])
    write_rows("b.h5", [[9.0], [5.5]])
    knn(f"--train a.h5 b.h5 -k 1 -o out.h5 --backend {BACKEND}")
    names = PAGE.run_python("Results")
    assert names["neighbors"].tolist() == [[3], [3], [1], [0]]
    PAGE.run_python("From a row number to its shard")
    assert capsys.readouterr().out.endswith("b.h5:x row 1\n")


def test_ground_truth():
    base, query = normal(300, 8, 1), normal(20, 8, 2)
    for name, rows in [("base", base), ("query", query)]:
        Path(f"{name}.fbin").write_bytes(np.uint32(rows.shape).tobytes() + rows.tobytes())
    PAGE.run_commands("Ground truth for an ANN benchmark")
    rows, distances = nearest(base, query, 100)
    assert np.fromfile("truth.bin", "<i4", 2002).tolist() == [20, 100, *rows.ravel()]
    np.testing.assert_array_equal(read_rows("mine-euclidean.hdf5", "train"), base)
    np.testing.assert_allclose(read_rows("mine-euclidean.hdf5", "distances"), distances, rtol=1e-6)


def test_single_cell_graph():
    cells = normal(80, 5, 1)
    write_rows("cells.h5ad", cells, "obsm/X_pca")
    PAGE.run_commands("A single-cell graph")
    assert read_rows("graph.h5ad", "uns/neighbors/params/n_neighbors") == 15
    indices = read_rows("graph.h5ad", "obsp/distances/indices")
    np.testing.assert_array_equal(indices.reshape(80, 14), nearest(cells, cells, 15)[0][:, 1:])


def test_regression():
    bands = {"known": normal(200, 5, 1), "survey": normal(30, 5, 2)}
    redshift = np.linspace(0, 3, 200)
    for name, magnitudes in bands.items():
        with h5py.File(f"{name}.h5", "w") as file:
            for band, column in zip("ugriz", magnitudes.T, strict=True):
                file[f"galaxies/{band}"] = column
    write_rows("known.h5", redshift, "galaxies/redshift")
    PAGE.run_commands("A regression")
    rows, distances = nearest(bands["known"], bands["survey"], 7)
    expected = np.average(redshift[rows], axis=1, weights=1 / distances)
    np.testing.assert_allclose(read_rows("redshift.h5", "predictions"), expected, rtol=1e-12)
