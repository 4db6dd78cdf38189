"""Few-column work that is sorted into buckets by position, over ranks and in scratch files."""

import json
import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from mixes import KINDS, draw_case
from program import BACKEND, ENVIRONMENT, SANITIZED, error_of, knn, peak_mebibytes, write_rows
from stopping import resume, stop

METRICS = ["euclidean", "great-circle", "manhattan", "sqeuclidean", "euclidean", "chebyshev"]
SEEDS = int(os.environ.get("KNN_TEST_SEEDS", 10 if SANITIZED else 30))
QUESTIONS = {
    "nearest": "-k 7",
    "kth": "-k 16 --kth-only --box 1",
    "within": "--radius 0.004",
    "counts": "--radius 0.001,0.01 --count",
    "components": "--radius 0.004 --min-size 3",
}


def clustered(rows, seed=1):
    """Of very unequal clusters, with some rows equal, and sorted by the first column."""
    random = np.random.default_rng(seed)
    cluster = (random.random(rows) ** 3 * 30).astype(int)
    points = random.random((30, 3))[cluster] + random.standard_normal((rows, 3)) * 0.03
    points[random.integers(rows, size=150)] = points[0]
    return points[np.argsort(points[:, 0])].astype(np.float32)


def command(kind, options=""):
    first = "components" if kind == "components" else ""
    return f"{first} --train train.h5 {QUESTIONS[kind]} -o out.h5 --backend {BACKEND} {options}"


def run(kind, options="", ranks=None, **variables):
    """The arrays, and the report."""
    knn(command(kind, f"--overwrite --report report.json {options}"), ranks, **variables)
    return arrays(), json.loads(Path("report.json").read_text())


def arrays():
    with h5py.File("out.h5") as file:
        return {name: item[...].tobytes() for name, item in file.items() if isinstance(item, h5py.Dataset)}


@pytest.mark.parametrize("seed", range(SEEDS))
def test_any_mix_gives_the_answer_of_numpy(seed):
    random = np.random.default_rng([seed, 1])
    case = draw_case(random, KINDS[seed % len(KINDS)], METRICS[seed % len(METRICS)], widths=(1, 2, 3, 7))
    batches = random.choice(["", "--batch-rows 9"])
    knn(
        f"{case.write()} --backend {BACKEND} {batches} --report report.json",
        [None, 2, 3][random.integers(3)],
        KNN_BUCKETS=random.choice(["on", "spilled"]),
        KNN_WRITERS=random.choice(["one", "all"]),
    )
    case.check()
    report = json.loads(Path("report.json").read_text())
    assert 0 < sum(rank["bucket_rows"] for rank in report["ranks"]) <= len(case.used_rows())
    assert 0 <= report["pairs"]["pruned"] <= report["pairs"]["total"]


@pytest.mark.parametrize("kind", QUESTIONS)
def test_ranks_and_small_budgets_give_the_bits_of_one_tree(kind):
    write_rows("train.h5", clustered(20_000 if SANITIZED else 100_000))
    whole, report = run(kind)
    assert "bucket_rows" not in report["ranks"][0]

    found, report = run(kind, "--split train --threads 1", 4, KNN_BUCKETS="on")
    assert found == whole and report["bytes_spilled"] == 0
    for field in ["bucket_rows", "bytes_written", "bytes_received"]:
        each = [rank[field] for rank in report["ranks"]]
        assert max(each) < (1.2 if field == "bucket_rows" else 2) * np.mean(each), field

    found, report = run(kind, "--memory 6M --threads 2", KNN_BUCKETS="on")
    assert found == whole and (report["bytes_spilled"] > 0 or SANITIZED)
    assert sorted(os.listdir()) == ["out.h5", "report.json", "train.h5"]


def test_equal_rows_are_shared_evenly():
    write_rows("train.h5", np.ones((9000, 3), np.float32))
    whole, _ = run("nearest")
    found, report = run("nearest", ranks=3, KNN_BUCKETS="on")
    assert found == whole
    assert all(2700 < rank["bucket_rows"] < 3300 for rank in report["ranks"])


@pytest.mark.skipif(SANITIZED or BACKEND != "cpu", reason="it measures the processor's memory")
def test_the_plan_chooses_buckets_where_they_pay_and_keeps_to_the_memory():
    write_rows("train.h5", clustered(1_000_000))
    assert "by position" not in knn(command("nearest", "--dry-run")).stdout
    assert "1 bucket by position" in knn(command("nearest", "--dry-run --split train"), 3).stdout
    assert "by position" not in knn(command("nearest", "--dry-run --split queries"), 3).stdout
    assert "by position" not in knn(command("nearest", "--dry-run --query-rows 0:5"), 3).stdout
    assert "buckets by position" in knn(command("nearest", "--dry-run --memory 24M")).stdout

    idle = peak_mebibytes(command("kth", "--train-rows 0:100 --query-rows 0:100 --overwrite"))
    for kind in ["kth", "components"]:
        assert peak_mebibytes(command(kind, "--memory 24M --overwrite")) < idle + 24 + 8


@pytest.mark.parametrize("kind", ["nearest", "within", "counts"])
def test_a_stopped_search_goes_on_with_or_without_buckets(kind, monkeypatch):
    write_rows("train.h5", clustered(3000))
    whole, _ = run(kind)
    Path("out.h5").unlink()
    slowly = command(kind, "--resume --batch-rows 100 --checkpoint-seconds 0")
    for buckets, writers, ranks in [("on", "all", 3), ("off", "one", 2), ("spilled", "all", 2)]:
        monkeypatch.setitem(ENVIRONMENT, "KNN_BUCKETS", buckets)
        monkeypatch.setitem(ENVIRONMENT, "KNN_WRITERS", writers)
        stop(slowly, 1, ranks)
    assert resume(command(kind))["resumed"] > 0
    assert arrays() == whole


def test_a_bad_row_is_named_by_its_place_in_the_file():
    rows = clustered(3000)
    write_rows("query.h5", rows)
    rows[2345, 1] = np.nan
    write_rows("train.h5", rows)
    for sides in ["--train train.h5 --query query.h5", "--train query.h5 --query train.h5"]:
        message = error_of(f"{sides} -k 3 -o out.h5 --backend {BACKEND}", 2, KNN_BUCKETS="on")
        assert "row 2345 of" in message and "train.h5" in message and "NaN in column 1" in message


def test_the_scratch_folder_must_serve():
    write_rows("train.h5", clustered(3000))
    assert "--scratch gone is no folder" in error_of(command("nearest", "--scratch gone"), 2)
    message = error_of(command("nearest", "--scratch /proc"), 2, code=1, KNN_BUCKETS="spilled")
    assert "Cannot keep a temporary file in /proc" in message
