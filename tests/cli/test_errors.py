"""A search that cannot be done says why once, ends every rank, and changes no file."""

import os
from pathlib import Path

import numpy as np
import pytest
from program import BACKEND, SEARCH, assert_nearest, error_of, knn, random_rows, write_rows

NO_GPU = {"CUDA_VISIBLE_DEVICES": "-1"}
ON_CUDA = SEARCH.replace(f"--backend {BACKEND}", "--backend cuda")


@pytest.mark.parametrize("ranks", [None, 3])
@pytest.mark.parametrize(("side", "value", "word"), [(0, np.nan, "NaN"), (1, -np.inf, "infinity")])
def test_a_bad_value_found_during_the_search(tables, ranks, side, value, word):
    name, rows = ["train.h5", "query.h5"][side], tables[side]
    rows[-2, 4] = value
    write_rows(name, rows)
    Path("out.h5").write_text("an earlier result")
    message = error_of(f"{SEARCH} --overwrite --report report.json --quiet", ranks)
    assert word in message and name in message and f"row {len(rows) - 2}" in message


@pytest.mark.parametrize("ranks", [None, 4])
def test_a_bad_shard_that_the_last_rank_opens(tables, ranks):
    for i in range(4):
        write_rows(f"part.{i}.h5", tables[0])
    os.truncate("part.3.h5", 9000)
    message = error_of(SEARCH.replace("train.h5", "'part.*.h5'"), ranks)
    assert "part.3.h5" in message and "truncated" in message


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("train.h5", "absent.h5", "absent.h5"),
        ("train.h5", "train.h5:y", "train.h5"),
        ("query.h5", "wide.h5", "11"),
        ("-k 5", "-k 701", "700"),
        ("out.h5", "wide.h5", "--overwrite"),
        ("out.h5", "absent/out.h5", "absent"),
        ("out.h5", "out.h5 --report absent/r.json", "absent"),
    ],
)
def test_bad_input_is_refused_before_a_gpu_is_sought(tables, old, new, named):
    write_rows("wide.h5", random_rows(3, 11, seed=0))
    assert named in error_of(ON_CUDA.replace(old, new), ranks=2, **NO_GPU)


def test_a_named_back_end_that_cannot_run_is_a_failure(tables):
    assert "cuda" in error_of(ON_CUDA, ranks=2, code=1, **NO_GPU).lower()


def test_a_budget_that_is_too_small(tables):
    assert "--memory" in error_of(f"{SEARCH} --memory 1K", ranks=2)


def test_a_result_is_replaced_only_on_request(tables):
    Path("out.h5").write_text("an earlier result")
    assert "--overwrite" in error_of(SEARCH)
    assert "--overwrite" in error_of(f"{SEARCH} --dry-run")
    knn(f"{SEARCH} --overwrite")
    assert_nearest("out.h5", *tables, 5)


@pytest.mark.parametrize("target", ["train.h5", "query.h5", "link.h5", "list.txt", "job.toml"])
def test_no_output_replaces_an_input(tables, target):
    Path("link.h5").symlink_to("train.h5")
    Path("list.txt").write_text("train.h5\n")
    Path("job.toml").write_text("k = 5\n")
    search = f"--train @list.txt --query query.h5 --config job.toml --backend {BACKEND} --overwrite"
    assert "input" in error_of(f"{search} -o {target}")
    assert "input" in error_of(f"{search} -o out.h5 --report {target}")


@pytest.mark.parametrize("report", ["out.h5", "./out.h5.partial", "notes.txt", "folder", "pipe", "link"])
def test_a_report_replaces_only_a_report(tables, report):
    Path("notes.txt").write_text("not JSON")
    Path("folder").mkdir()
    os.mkfifo("pipe")
    Path("link").symlink_to("elsewhere.json")
    assert Path(report).name in error_of(f"{SEARCH} --report {report}")
