"""Inputs that change between two runs, or during one, never give an old answer or a mixed one."""

import os
import shutil
from pathlib import Path

import h5py
import pytest
from program import assert_nearest, error_of, knn, random_rows, write_rows
from stopping import paused, resume, stop

# Three blocks of digests, and far more than the fingerprint samples.
ROWS, UNSAMPLED_ROW = 300_000, 20_000
QUESTION = "--train train.h5:x --query query.h5 -k 2 -o out.h5 --backend cpu"
SLOWLY = f"{QUESTION} --batch-rows 2 --chunk-rows 70001 --checkpoint-seconds 0"


def link(path, target):
    with h5py.File(path, "w") as file:
        file["x"] = h5py.ExternalLink(target, "x")


@pytest.fixture
def tables():
    train, query = random_rows(ROWS, 9, seed=1), random_rows(6, 9, seed=2)
    write_rows("train.h5", train)
    write_rows("query.h5", query)
    return train, query


def plant(tables, path="train.h5", keep_date=True):
    """Makes one row the first query's nearest."""
    before = os.stat(path)
    with h5py.File(path, "r+") as file:
        file["x"][UNSAMPLED_ROW] = tables[0][UNSAMPLED_ROW] = tables[1][0]
    if keep_date:
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("way", ["direct", "symbolic link", "external link", "virtual dataset"])
def test_one_changed_row_outdates_a_result(tables, way):
    path = "train.h5" if way == "direct" else shutil.move("train.h5", "behind.h5")
    if way == "symbolic link":
        os.symlink(path, "train.h5")
    elif way == "external link":
        link("train.h5", path)
    elif way == "virtual dataset":
        layout = h5py.VirtualLayout((ROWS, 9), "f4")
        layout[:] = h5py.VirtualSource(path, "x", (ROWS, 9))
        with h5py.File("train.h5", "w") as file:
            file.create_virtual_dataset("x", layout)
    knn(QUESTION)
    plant(tables, path)
    assert "out of date: the training rows have changed" in error_of(f"{QUESTION} --resume")
    knn(f"{QUESTION} --resume --overwrite")
    assert_nearest("out.h5", *tables, 2)


def test_the_digest_depends_on_neither_ranks_nor_chunks_nor_storage(tables):
    knn(QUESTION)
    whole = Path("out.h5").read_bytes()
    for options in ["--split train --chunk-rows 9999", "--split queries --batch-rows 4"]:
        knn(f"{QUESTION} --overwrite {options}", ranks=3)
        assert Path("out.h5").read_bytes() == whole
    write_rows("train.h5", tables[0], compression="gzip")
    assert "already" in knn(f"{QUESTION} --resume", ranks=2).stdout


@pytest.mark.parametrize("ranks", [None, 3])
def test_one_changed_row_outdates_a_checkpoint(tables, ranks):
    stop(SLOWLY, checkpoints=1, ranks=ranks)
    shutil.copy("train.h5", "copy.h5")
    plant(tables)
    assert "has changed" in error_of(f"{QUESTION} --resume", ranks=2)
    for name in ("out.h5.checkpoint", "out.h5.partial"):
        shutil.copy(name, name.replace("out", "other"))
    assert resume(QUESTION.replace("train.h5", "copy.h5"))["resumed"] > 0

    assert "afresh" in knn(f"{QUESTION} --resume --overwrite".replace("out.h5", "other.h5")).stdout
    assert_nearest("other.h5", *tables, 2)


@pytest.mark.parametrize(("keep_date", "words"), [(False, "train.h5 was modified"), (True, "changed during")])
def test_a_change_during_the_search_is_an_error(tables, keep_date, words):
    with paused(SLOWLY, ranks=2) as run:
        plant(tables, keep_date=keep_date)
        assert words in run.error(2)
    assert not Path("out.h5").exists()


def test_new_permissions_during_the_search_are_no_change(tables):
    with paused(SLOWLY) as run:
        os.chmod("train.h5", 0o400)
        run.end(0)
    assert_nearest("out.h5", *tables, 2)


def test_an_export_refuses_vectors_that_have_changed(tables):
    knn(QUESTION)
    plant(tables)
    assert "have changed" in error_of("export out.h5 --format ann-benchmarks -o truth.hdf5")
