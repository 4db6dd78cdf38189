"""Large self-joins that are cut into smaller ones, so that most pairs are scored once."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from mixes import Case, draw_radius, draw_rows
from program import BACKEND, ENVIRONMENT, SANITIZED, error_of, knn, peak_mebibytes, random_rows, write_rows
from stopping import resume, stop

METRICS = ["euclidean", "cosine", "inner-product", "manhattan", "hamming", "correlation"]
QUESTION = f"--train train.h5 -k 6 -o out.h5 --backend {BACKEND} --threads 2"


def tied_rows(count):
    return np.random.default_rng(1).integers(2, size=(count, 20)).astype(np.float32)


def plain_result():
    knn(QUESTION, KNN_TOURNAMENT="off")
    result = Path("out.h5").read_bytes()
    Path("out.h5").unlink()
    return result


@pytest.mark.parametrize("seed", range(int(os.environ.get("KNN_TEST_SEEDS", len(METRICS)))))
def test_any_mix_gives_the_answer_of_numpy(seed):
    random = np.random.default_rng([seed, 2])
    metric = METRICS[seed % len(METRICS)]
    case = Case(draw_rows(random, metric, 150, 24, False), metric=metric)
    case.k, case.kth_only = random.choice([1, 5, 70]), random.random() < 0.3
    if random.random() < 0.4:
        case.train_rows = case.query_rows = range(7, 141)
    if random.random() < 0.3:
        case.radii = (draw_radius(random, case),)
    arguments = f"{case.write()} --backend {BACKEND}"
    ranks, order = [None, 2, 3, 5][random.integers(4)], random.choice(["2", "3", "5", "7"])
    assert "as a tournament" in knn(f"{arguments} --dry-run", ranks, KNN_TOURNAMENT=order).stdout
    knn(f"{arguments} --report report.json", ranks, KNN_TOURNAMENT=order)
    case.check()
    assert json.loads(Path("report.json").read_text())["pairs"]["total"] == len(case.used_rows()) ** 2


def test_ties_fall_as_in_the_plain_loop_and_ranks_share_the_traffic():
    write_rows("train.h5", tied_rows(3000 if SANITIZED else 20_000))
    whole = plain_result()
    knn(f"{QUESTION} --report report.json", 4, KNN_TOURNAMENT="3")
    assert Path("out.h5").read_bytes() == whole
    for field in ["bytes_written", "bytes_received"]:
        each = [rank[field] for rank in json.loads(Path("report.json").read_text())["ranks"]]
        assert max(each) < 1.5 * np.mean(each), field


def test_a_stopped_tournament_goes_on_with_any_ranks_or_in_the_plain_loop(monkeypatch):
    write_rows("train.h5", tied_rows(1000))
    whole = plain_result()
    monkeypatch.setitem(ENVIRONMENT, "KNN_TOURNAMENT", "3")
    for last_order in ["3", "off"]:
        for ranks in [None, 2, 2]:
            stop(f"{QUESTION} --resume --checkpoint-seconds 0", 1, ranks)
        assert "as a tournament" in knn(f"{QUESTION} --resume --dry-run", 3).stdout
        with monkeypatch.context() as patch:
            patch.setitem(ENVIRONMENT, "KNN_TOURNAMENT", last_order)
            assert resume(QUESTION, 3)["resumed"] > 0
        assert Path("out.h5").read_bytes() == whole
        Path("out.h5").unlink()


@pytest.mark.skipif(SANITIZED or BACKEND != "cpu", reason="it measures the processor's memory")
def test_the_plan_chooses_it_where_it_pays_and_keeps_to_the_memory(monkeypatch):
    write_rows("train.h5", np.random.default_rng(1).integers(256, size=(1_000_000, 128), dtype=np.uint8))

    def plan(options, ranks=None, **variables):
        return knn(f"{QUESTION} --dry-run {options}", ranks, **variables).stdout

    assert "as a tournament" in plan("", 8)
    assert "as a tournament" in plan("--memory 600M")
    assert "as a tournament" not in plan("")
    assert "as a tournament" not in plan("--memory 64M")
    assert "as a tournament" not in plan("", 8, KNN_WRITERS="one")
    for options in ["--split train", "--query-rows 0:200000", "--query train.h5"]:
        assert "as a tournament" not in plan(f"--memory 600M {options}"), options
    assert "as a tournament" not in plan("--checkpoint-seconds 0", 8)

    write_rows("train.h5", random_rows(60_000, 200, seed=1))
    monkeypatch.setitem(ENVIRONMENT, "KNN_TOURNAMENT", "5")
    idle = peak_mebibytes(f"{QUESTION} --train-rows 0:100 --query-rows 0:100")
    assert "as a tournament" in plan("--memory 80M --overwrite")
    assert peak_mebibytes(f"{QUESTION} --memory 80M --overwrite") < idle + 80


def test_a_bad_row_is_named_by_its_place_in_the_file():
    rows = tied_rows(3000)
    rows[2345, 1] = np.nan
    write_rows("train.h5", rows)
    message = error_of(QUESTION, 2, KNN_TOURNAMENT="3")
    assert "row 2345 of" in message and "NaN in column 1" in message
