"""The self-check, devices, inspect, generate and verify."""

import os
import re
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
from program import (
    BACKEND,
    ENVIRONMENT,
    FIND_OUR_LEAKS,
    IGNORE_LEAKS,
    MPIEXEC,
    SANITIZED,
    SEARCH,
    error_of,
    knn,
    random_rows,
    read_rows,
    words,
    write_rows,
)


def files_of_ours():
    return [path for path in Path().rglob("*") if path.name.startswith("knn_mpi") or path.suffix == ".h5"]


@pytest.mark.parametrize("ranks", [None, 8])
def test_self_check_passes_and_leaves_no_file(ranks):
    text = knn(f"--backend {BACKEND}", ranks, TMPDIR=os.getcwd()).stdout
    assert text.count("Self-check passed") == 1
    assert text.count("same bits as the reference") == 22
    assert text.count("with each split") == (22 if ranks else 0)
    assert text.count("(filter: tree") == 8
    assert "--train" in text.splitlines()[-1]
    assert files_of_ours() == []


def self_check_with_folders(first, second):
    """Two ranks, each with its own TMPDIR."""
    ranks = [
        ["-n", "1", "env", f"TMPDIR={tmp}", *IGNORE_LEAKS, *words(f"--backend {BACKEND}")]
        for tmp in (first, second)
    ]
    command = [MPIEXEC, *ranks[0], ":", *ranks[1]]
    return subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=120)


def test_self_check_needs_no_shared_folder():
    os.mkdir("a")
    os.mkdir("b")
    assert "Self-check passed" in self_check_with_folders("a", "b").stdout
    assert files_of_ours() == []


def test_self_check_ends_every_rank_if_one_cannot_write():
    os.mkdir("a")
    finished = self_check_with_folders("a", "absent")
    assert finished.returncode == 1
    assert finished.stderr.count("Set TMPDIR") == 1
    assert files_of_ours() == []


def test_devices_has_a_line_a_rank():
    text = knn(f"devices --backend {BACKEND} --threads 3 --memory 1G", ranks=3).stdout
    assert re.findall(rf"^ +(\d) +\S+ +{BACKEND} +3 +1\.0 GiB +\S", text, re.MULTILINE) == ["0", "1", "2"]


def test_devices_says_once_why_there_is_no_gpu():
    text = knn("devices", ranks=2, CUDA_VISIBLE_DEVICES="-1").stdout
    assert len(re.findall(r"ranks 0-1: .*(?:CUDA|cuda)", text.split("Unusable:")[1])) == 1


def test_devices_shows_what_would_stop_a_search():
    text = knn("devices --backend cuda --device 98,99", ranks=2).stdout
    assert re.findall(r"^ +(\d) +\S+ +none ", text, re.MULTILINE) == ["0", "1"]
    assert "A search would fail" in text


def test_inspect_lists_shards():
    write_rows("part.2.h5", random_rows(1200, 4, seed=0).astype("u1"), compression="gzip", chunks=(100, 4))
    write_rows("part.10.h5", random_rows(34, 4, seed=0))
    text = knn("inspect 'part.*.h5'", ranks=3).stdout
    assert re.search(
        r" 0 +1,200 +4 +uint8 .*gzip .*part\.2\.h5:/?x\n +1,200 +34 +4 +float32 .*part\.10", text
    )
    assert text.count("1,234 rows x 4 columns in 2 shards") == 1


def test_inspect_shows_the_datasets_to_choose_from():
    write_rows("two.h5", random_rows(5, 3, seed=0), "a")
    write_rows("two.h5", random_rows(7, 2, seed=0), "group/b")
    text = knn("inspect two.h5", ranks=2).stdout
    assert re.search(r"5 +3 +float32 +/?a\n +7 +2 +float32 +/?group/b", text)
    assert "7 rows x 2 columns" in knn("inspect two.h5:group/b").stdout


def test_inspect_points_out_what_a_search_would_refuse():
    with h5py.File("blank.h5", "w") as file:
        file.create_dataset("x", (5, 3), "f4")
    write_rows("wide.h5", random_rows(5, 8, seed=0))
    assert "unwritten" in knn("inspect blank.h5").stderr
    assert "wide.h5" in error_of("inspect blank.h5 wide.h5", ranks=2)
    assert "absent.h5" in error_of("inspect absent.h5")


def generated(options, shards=1, ranks=None):
    knn(f"generate -o rows{shards} --rows 1000 --columns 16 --shards {shards} --overwrite {options}", ranks)
    return np.concatenate([read_rows(f"rows{shards}/train.{i}.h5", "train") for i in range(shards)])


def test_generated_rows_depend_on_the_seed_alone():
    rows = generated("--seed 7 --threads 1")
    assert rows.shape == (1000, 16) and len(np.unique(rows, axis=0)) == 1000
    assert rows.tobytes() == generated("--seed 7 --threads 3 --queries 5", shards=7, ranks=3).tobytes()
    assert not np.isin(generated("--seed 8")[:, 0], rows[:, 0]).any()


@pytest.mark.parametrize("name", ["float16", "float32", "int8", "uint8", "int16", "uint16"])
def test_every_type_holds_the_same_values(name):
    exact = generated("--type float64 --distribution uniform")
    rows = generated(f"--type {name} --distribution uniform")
    assert (exact.dtype, rows.dtype) == (np.float64, name)
    if rows.dtype.kind == "f":
        limits = np.finfo(name)
        np.testing.assert_allclose(rows, exact, rtol=limits.eps, atol=float(limits.tiny) * float(limits.eps))
    else:
        limits = np.iinfo(name)
        np.testing.assert_array_equal(rows, limits.min + np.floor((exact + 1) / 2 * 2**limits.bits))


def test_distributions():
    counts, _ = np.histogram(generated("--distribution uniform"), bins=8, range=(-1, 1))
    assert counts.sum() == 16000 and (abs(counts - 2000) < 200).all()

    rows = generated("--clusters 1 --queries 500")
    queries = read_rows("rows1/query.h5", "test")
    np.testing.assert_allclose(rows.std(axis=0), 0.1, atol=0.01)
    np.testing.assert_allclose(queries.mean(axis=0), rows.mean(axis=0), atol=0.03)
    assert not (queries == rows[:500]).all(axis=1).any()
    assert generated("--clusters 50").std(axis=0).min() > 0.15


def test_generate_spares_what_is_there():
    generate = "generate -o data --rows 2 --columns 2 --quiet"
    assert knn(f"{generate} --shards 3").stdout == ""
    assert "--overwrite" in error_of(f"{generate} --shards 4", ranks=2)
    assert "train.2.h5" in error_of(f"{generate} --shards 2 --overwrite")
    assert "folder" in error_of("generate -o data/train.0.h5 --rows 2 --columns 2")


@pytest.fixture
def result(tables):
    knn(SEARCH)


def test_verify_checks_a_sample_or_everything(result):
    assert knn("verify out.h5 --threads 2", ranks=3).stdout.count("checked 23 of 23 queries") == 1
    assert "checked 2 of 23 queries" in knn("verify out.h5 --sample 2", ranks=3).stdout
    assert knn("verify out.h5 --quiet").stdout == ""


@pytest.mark.parametrize("ranks", [None, 4])
def test_verify_sees_one_bit_and_one_row(result, ranks):
    with h5py.File("out.h5", "a") as file:
        file["distances"][9, 4] = np.nextafter(file["distances"][9, 4], np.inf)
        file["neighbors"][22, 0] += 1
    message = error_of("verify out.h5 --sample 23 --quiet", ranks, code=1)
    assert "2 of the 23" in message and "entry 4 of query 9" in message


def test_verify_goes_through_several_batches():
    write_rows("train.h5", random_rows(1300, 3, seed=5))
    knn(f"--train train.h5 -k 1000 -o out.h5 --backend {BACKEND}")
    with h5py.File("out.h5", "a") as file:
        file["neighbors"][1299, 999] = -1
    assert "1 of the 1,300" in error_of("verify out.h5 --sample 5000", ranks=2, code=1)
    assert "--query" in error_of("verify out.h5 --query train.h5")


def test_verify_follows_inputs_that_have_moved(tables, result):
    train, query = tables
    os.remove("train.h5")
    os.rename("query.h5", "elsewhere.h5")
    write_rows("new/0.h5", train[:77])
    write_rows("new/0.h5", query, "other")
    write_rows("new/1.h5", train[77:])
    assert "--train" in error_of("verify out.h5", ranks=2)
    assert "--query" in error_of("verify out.h5 --train 'new/*.h5'")
    assert "77 rows" in error_of("verify out.h5 --train new/0.h5 --query elsewhere.h5")
    knn("verify out.h5 --train 'new/*.h5' --query elsewhere.h5", ranks=2)


def test_verify_notices_inputs_that_have_changed(tables, result):
    train, _ = tables
    write_rows("train.h5", train[:-1])
    assert "699 rows" in error_of("verify out.h5", ranks=2)
    write_rows("train.h5", train[:, :-1])
    assert "columns" in error_of("verify out.h5")
    write_rows("train.h5", train + 1)
    assert "differs" in error_of("verify out.h5", code=1)
    train[650] = np.nan
    write_rows("train.h5", train)
    assert "NaN" in error_of("verify out.h5", ranks=2)


def test_verify_refuses_what_is_no_result(tables):
    assert "train.h5" in error_of("verify train.h5", ranks=2)
    assert "absent.h5" in error_of("verify absent.h5")


@pytest.mark.skipif(not SANITIZED, reason="needs a build with KNN_SANITIZE")
def test_ranks_leak_nothing(tables):
    knn(SEARCH, ranks=2, leaks=FIND_OUR_LEAKS)
    knn("verify out.h5", ranks=2, leaks=FIND_OUR_LEAKS)
    tables[0][-1] = np.nan
    write_rows("train.h5", tables[0])
    assert "NaN" in error_of(f"{SEARCH} --overwrite", ranks=2, leaks=FIND_OUR_LEAKS)
