"""`predict` and `export` on several ranks and threads, with results of many pieces."""

import os
import shutil
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
from program import ENVIRONMENT, IGNORE_LEAKS, MPIEXEC, PROGRAM, error_of, knn, read_rows, reads

ROWS = 16_000


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    """Within the radius, a few rows have hundreds of neighbours, and some have none."""
    folder = tmp_path_factory.mktemp("relay")
    random = np.random.default_rng(5)
    points = random.random((ROWS, 2))
    points[5000:5500] *= 1e-3
    np.save(folder / "x.npy", points)
    np.save(folder / "ids.npy", [f"row {row}" for row in range(ROWS)])
    np.save(folder / "y.npy", random.integers(0, 100, ROWS))
    knn(f"--train {folder}/x.npy -k 16 -o {folder}/nearest.h5")
    knn(f"--train {folder}/x.npy --radius 0.005 -o {folder}/within.h5")
    return folder


@pytest.fixture
def files(searched):
    shutil.copytree(searched, ".", dirs_exist_ok=True)


@pytest.mark.parametrize(
    ("command", "out"),
    [
        ("export within.h5 --format csv --train-ids ids.npy", "out.csv"),
        ("export nearest.h5 --format parquet --train-ids ids.npy", "out.parquet"),
        ("export within.h5 --format big-ann", "out.bin"),
        ("export nearest.h5 --format ivecs", "out.ivecs"),
        ("export nearest.h5 --format anndata --train-ids ids.npy", "out.h5ad"),
        ("predict nearest.h5 --labels y.npy", "out.h5"),
        ("predict within.h5 --targets y.npy --weights distance --train-ids ids.npy", "out.csv"),
        ("--train x.npy -k 16 --train-ids ids.npy", "out.csv"),
    ],
)
def test_the_file_is_the_same_on_any_ranks(files, command, out):
    if out.endswith("parquet") and not reads("Parquet"):
        pytest.skip("this build has no Arrow")
    assert "Shared:" not in knn(f"{command} -o {out} --threads 1").stdout
    alone = Path(out).read_bytes()
    assert "of 3 ranks" in knn(f"{command} -o {out} --threads 2 --overwrite", ranks=3).stdout
    assert Path(out).read_bytes() == alone


def test_pieces_hold_every_list_once(files):
    knn("export within.h5 --format big-ann -o out.bin", ranks=2)
    offsets, neighbors = read_rows("within.h5", "offsets"), read_rows("within.h5", "neighbors")
    words = np.fromfile("out.bin", "i4")
    np.testing.assert_array_equal(words[2 : 2 + ROWS], np.diff(offsets))
    np.testing.assert_array_equal(words[2 + ROWS : 2 + ROWS + len(neighbors)], neighbors)


@pytest.mark.parametrize(
    ("result", "dataset", "value", "cause"),
    [
        ("nearest.h5", "neighbors", ROWS, "list 9000 names row 16000"),
        ("within.h5", "offsets", 7, "/offsets do not divide"),
    ],
)
def test_damage_in_a_helpers_share_is_one_error(files, result, dataset, value, cause):
    with h5py.File(result, "r+") as file:
        file[dataset][9000], file[dataset][15_000] = value, value
    assert cause in error_of(f"export {result} --format csv -o out.csv", ranks=3)


def test_ranks_that_see_other_labels_or_none_sit_out(files):
    """Each rank has a folder of its own, as on nodes with local disks."""
    command = ["predict", os.path.abspath("nearest.h5"), "--labels", "y.npy", "-o", "out.h5"]
    knn(" ".join(command))
    alone = Path("out.h5").read_bytes()
    os.remove("out.h5"), os.mkdir("other"), os.mkdir("none")
    np.save("other/y.npy", np.load("y.npy")[::-1])
    launch = [MPIEXEC]
    for folder in [".", "other", "none"]:
        launch += ["-n", "1", "-wdir", os.path.abspath(folder), "env", *IGNORE_LEAKS, PROGRAM, *command, ":"]
    assert b"Shared:" not in subprocess.check_output(launch[:-1], env=ENVIRONMENT, timeout=120)
    assert Path("out.h5").read_bytes() == alone
