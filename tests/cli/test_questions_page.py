"""Runs the recipes of docs/questions.md as they are written there."""

from pathlib import Path

import h5py
import numpy as np
from manual import Page
from oracle import Case
from program import write_rows

PAGE = Page("questions.md")


def normal(rows, columns):
    return np.random.default_rng(1).standard_normal((rows, columns))


def test_near_duplicates():
    rows = normal(50, 32)
    rows[[20, 30, 31]] = rows[[3, 3, 40]] * 2 + 0.01
    np.save("embeddings.npy", rows)
    PAGE.run_commands("Near-duplicates")
    assert set(range(50)) - set(PAGE.run_python("Near-duplicates")["keep"]) == {20, 30, 40}


def test_hard_negatives():
    rows, labels = normal(90, 16), np.arange(90) % 4
    np.save("embeddings.npy", rows), np.save("labels.npy", labels)
    PAGE.run_commands("Hard negatives")
    Case(rows, metric="cosine", k=5, group="other", train_groups=labels).check("negatives.h5")


def test_neighbours_within_each_batch():
    cells, codes = np.round(9 * normal(60, 5)), np.int8(np.arange(60) % 6 == 0)
    write_rows("cells.h5ad", cells, "obsm/X_pca")
    with h5py.File("cells.h5ad", "a") as file:
        file["obs/batch/codes"], file["obs/batch/categories"] = codes, ["monday", "friday"]
        file["obs/batch"].attrs["encoding-type"] = "categorical"
    PAGE.run_commands("Neighbours within each batch")
    Case(cells, k=15, group="same", train_groups=codes).check("within.h5")


def test_density():
    points = normal(200, 3)
    np.save("points.npy", points)
    PAGE.run_commands("Density")
    names, table = PAGE.run_python("Density"), np.sort(Case(points).table())
    assert np.array_equal(names["within_1"], (table <= 1).sum(axis=1))
    np.testing.assert_allclose(names["density"], 24 / np.pi / table[:, 31] ** 3)


def test_friends_of_friends():
    """One halo lies across the corner of the box, one is too small, and one is in the middle."""
    points = (0.1 * normal(70, 3) + np.repeat([0, 20, 50], [30, 15, 25])[:, None]) % 100
    for number, part in enumerate(np.split(points, 2)):
        write_rows(f"snap.{number}.hdf5", part, "PartType1/Coordinates")
        with h5py.File(f"snap.{number}.hdf5", "a") as file:
            file.create_group("Header").attrs["BoxSize"] = 100.0
    PAGE.run_commands("Friends-of-friends")
    names = PAGE.run_python("Friends-of-friends")
    assert (names["halos"].tolist(), names["sizes"].tolist()) == ([0, 45], [30, 25])


def test_a_cross_match():
    Path("sources.csv").write_text("name,ra,dec\na,0.0002,0\nb,,5\nc,190,89.9999\nd,359.9998,0\ne,30,30\n")
    Path("targets.csv").write_text("name,ra,dec\nx,359.9999,0\ny,30,30.001\nz,10,89.9999\n")
    PAGE.run_commands("A cross-match")
    names = PAGE.run_python("A cross-match")
    assert (names["target"].tolist(), names["source"].tolist()) == ([0, 0, 2], [3, 0, 2])
    np.testing.assert_allclose(names["arcseconds"], [0.36, 1.08, 0.72], rtol=1e-6)
