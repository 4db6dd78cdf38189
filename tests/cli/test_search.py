"""The search: its answers, its options and what it prints."""

import contextlib
import json
import os
import pty
import re
import socket
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
from program import (
    BACKEND,
    ENVIRONMENT,
    SANITIZED,
    SEARCH,
    assert_nearest,
    error_of,
    knn,
    peak_mebibytes,
    random_rows,
    read_rows,
    words,
    write_rows,
)


@pytest.mark.parametrize(
    "metric", ["euclidean", "sqeuclidean", "cosine", "inner-product", "manhattan", "chebyshev"]
)
def test_metrics(tables, metric):
    knn(f"{SEARCH} --metric {metric}")
    assert_nearest("out.h5", *tables, 5, metric)
    assert sorted(os.listdir()) == ["out.h5", "query.h5", "train.h5"]


def test_the_file_is_the_same_however_the_work_is_divided(tables):
    knn(SEARCH)
    first = Path("out.h5").read_bytes()
    for ranks, options in [
        (1, "--threads 3 --batch-rows 1"),
        (2, "--split train --chunk-rows 1 --backend cpu"),
        (5, "--split train --chunk-rows 33 --batch-rows 7 --memory 256M --device-memory 256M"),
        (5, "--split queries --chunk-rows 33 --batch-rows 7 --memory 256M --device-memory 256M"),
    ]:
        search = SEARCH.split(" --backend")[0] if "--backend" in options else SEARCH
        knn(f"{search} {options} --overwrite", ranks)
        assert Path("out.h5").read_bytes() == first


def test_shards_under_a_non_ascii_path(tables, monkeypatch):
    train, query = tables
    folder = Path("dane wejściowe").resolve()
    edges = [0, 1, 1, 90, 200, 230, 300, 410, 500, 501, 640, 700]
    for i in range(11):
        write_rows(folder / f"część.{i}.h5", train[edges[i] : edges[i + 1]], "punkty/żółte")
    write_rows(folder / "pytania.h5", query)
    monkeypatch.chdir(folder)
    knn(
        f"--train 'część.*.h5:punkty/żółte' --query pytania.h5 -k 6 -o wynik✓.h5 --report ślad.json "
        f"--backend {BACKEND}",
        ranks=3,
        LC_ALL="C",
    )
    assert_nearest("wynik✓.h5", train, query, 6)
    assert read_rows("wynik✓.h5", "train/first_row").tolist() == edges[:-1]
    assert read_rows("wynik✓.h5", "train/files")[10].decode().startswith(f"{folder}/część.10.h5:")
    assert Path("ślad.json").exists()
    knn("verify wynik✓.h5")


@pytest.mark.parametrize("option", ["", "--include-self"])
def test_without_queries_the_training_rows_are_searched(option):
    rows = random_rows(150, 2, seed=3)
    write_rows("train.h5", rows)
    knn(f"--train train.h5 -k 4 -o out.h5 --backend {BACKEND} {option}", ranks=2)
    assert_nearest("out.h5", rows, rows, 4, without_self=not option)
    with h5py.File("out.h5", "r") as result:
        assert bool(result.attrs["self_excluded"]) == (not option)
        assert "query" not in result


def test_no_queries_give_an_empty_result(tables):
    write_rows("query.h5", tables[1][:0])
    knn(SEARCH, ranks=2)
    assert read_rows("out.h5", "neighbors").shape == (0, 5)
    assert "0 of 0" in knn("verify out.h5").stdout


def test_unwritten_rows_need_consent(tables):
    train, query = tables
    with h5py.File("train.h5", "w") as file:
        file.create_dataset("x", train.shape, train.dtype, chunks=(100, 9), fillvalue=2)[:400] = train[:400]
    train[400:] = 2
    assert "--allow-unwritten" in error_of(SEARCH)
    knn(f"{SEARCH} --allow-unwritten")
    assert_nearest("out.h5", train, query, 5)
    knn("verify out.h5")


def test_report(tables):
    Path("report.json").write_text('{"knn_mpi_version": "0.0.1", "pairs": {}}')
    knn(f"{SEARCH} --report report.json --threads 2 --split train", ranks=3)
    report = json.loads(Path("report.json").read_text())
    assert sorted(os.listdir()) == ["out.h5", "query.h5", "report.json", "train.h5"]

    names = "knn_mpi_version seconds pairs bytes_exchanged bytes_spilled split method filter ranks"
    names += " longest_launch_seconds"
    assert set(report) == set(names.split())
    seconds, pairs = report["seconds"], report["pairs"]
    assert set(seconds) == {"total", "setup", "read_wait", "scan", "merge", "write"}
    assert all(0 <= phase <= seconds["total"] for phase in seconds.values())
    assert (pairs["total"], pairs["resumed"], pairs["pruned"]) == (700 * 23, 0, 0)
    assert pairs["reranked"] >= 23 * 5
    assert (report["split"], report["method"]) == ("train", "filter")
    # Two ranks receive each query, and its owner two lists.
    assert report["bytes_exchanged"] >= 2 * 23 * 9 * 4 + 2 * 23 * 5 * 16
    assert len(report["ranks"]) == 3
    for rank in report["ranks"]:
        assert (rank["backend"], rank["threads"]) == (BACKEND, 2)
        assert rank["device"] and rank["host"].split(".")[0] == socket.gethostname().split(".")[0]


def test_dry_run_shows_the_plan_and_writes_nothing(tables):
    text = knn(f"{SEARCH} --dry-run --report r.json --batch-rows 10 --chunk-rows 64 --memory 300M", 2).stdout
    assert "3 batches of up to 10 queries" in text
    assert len(re.findall(r"^ +\d +350 +64 +1 .* of 300\.0 MiB", text, re.MULTILINE)) == 2
    assert re.search(r"Disk: +[\d.]+ KiB for out\.h5", text)
    assert sorted(os.listdir()) == ["query.h5", "train.h5"]


def test_each_line_is_printed_once_and_a_log_has_no_bar(tables):
    finished = knn(SEARCH, ranks=4)
    lines = finished.stdout.splitlines()
    assert len(lines) == len(set(lines))
    assert "700 rows x 9 columns" in lines[0] and lines[-1].startswith("Wrote out.h5")
    assert "\033" not in finished.stdout + finished.stderr


def test_quiet_prints_nothing(tables):
    finished = knn(f"{SEARCH} --quiet", ranks=2)
    assert finished.stdout + finished.stderr == ""


def test_auto_says_what_it_chose_and_why(tables):
    text = knn(SEARCH.replace(f"--backend {BACKEND}", "--backend auto"), CUDA_VISIBLE_DEVICES="-1").stdout
    assert re.search(r"Back end: .*cpu", text) and re.search(r"Why: .*(CUDA|GPU)", text)


def terminal_output(arguments, ranks):
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        words(arguments, ranks),
        env=ENVIRONMENT | {"TERM": "xterm"},
        stdin=subprocess.DEVNULL,
        stdout=theirs,
        stderr=theirs,
    )
    os.close(theirs)
    output = b""
    with contextlib.suppress(OSError):  # how a terminal says that its last writer has gone
        while piece := os.read(ours, 4096):
            output += piece
    os.close(ours)
    assert process.wait(timeout=120) == 0, output
    return output.decode()


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_terminal_gets_a_bar_that_is_erased(tables, ranks):
    text = terminal_output(SEARCH, ranks)
    assert re.search(r"\r\[[#.]{24}\] \d+%", text)
    assert text.rindex("\r\033[K") > text.rindex("%")
    assert terminal_output(f"{SEARCH} --overwrite --quiet", ranks) == ""


def test_the_search_outlives_the_reader_of_its_messages(tables):
    reader, writer = os.pipe()
    os.close(reader)
    code = subprocess.call(words(SEARCH), env=ENVIRONMENT, stdout=writer, timeout=120)
    os.close(writer)
    assert code == 0
    assert_nearest("out.h5", *tables, 5)


@pytest.mark.skipif(SANITIZED, reason="the sanitizers' own memory would be measured")
def test_a_training_set_of_ten_budgets():
    budget = 32
    knn(f"generate -o big --rows {10 * budget * 2048} --columns 128 --queries 40 --shards 3")
    search = "--train 'big/train.*.h5' --query big/query.h5 -k 20"
    try:
        assert peak_mebibytes(f"{search} -o tight.h5 --backend cpu --memory {budget}M") < budget + 95
        assert peak_mebibytes("verify tight.h5 --sample 3") < 128
        knn(f"{search} -o roomy.h5 --backend {BACKEND} --memory 2G --device-memory {budget}M")
    finally:
        for shard in Path("big").iterdir():
            shard.unlink()
    assert Path("tight.h5").read_bytes() == Path("roomy.h5").read_bytes()
    assert len(np.unique(read_rows("tight.h5", "neighbors") * 10 // (10 * budget * 2048))) == 10
