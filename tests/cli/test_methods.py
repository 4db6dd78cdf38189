"""Trees and the two splits, as a user chooses and sees them."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from program import BACKEND, SEARCH, assert_nearest, error_of, knn, read_rows, write_rows

SELF_JOIN = f"--train cloud.h5 -k 8 -o out.h5 --report report.json --overwrite --backend {BACKEND}"


def write_cloud(rows):
    write_rows("cloud.h5", np.random.default_rng(1).integers(0, 60, (rows, 3)).astype(np.float32))


def report():
    return json.loads(Path("report.json").read_text())


def test_few_columns_are_pruned_without_being_asked():
    write_cloud(60_000 if BACKEND == "cpu" else 1_000_000)
    knn(SELF_JOIN)
    assert report()["method"] == "tree"
    assert report()["pairs"]["pruned"] > 0.95 * report()["pairs"]["total"]
    knn("verify out.h5")


def test_every_method_and_split_writes_the_same_file():
    write_cloud(1500)
    files = set()
    for pruning, method in [("on", "tree"), ("off", "filter")]:
        for split in ("train", "queries"):
            knn(f"{SELF_JOIN} --split {split} --batch-rows 700", ranks=3, KNN_PRUNING=pruning)
            assert (report()["method"], report()["split"]) == (method, split)
            assert (report()["pairs"]["pruned"] > 0) == (method == "tree")
            files.add(Path("out.h5").read_bytes())
    assert len(files) == 1
    rows = read_rows("cloud.h5", "x")
    assert_nearest("out.h5", rows, rows, 8, without_self=True)


def test_trees_that_do_not_fit_are_built_piece_by_piece():
    write_cloud(60_000)
    on_cpu = SELF_JOIN.replace(f"--backend {BACKEND}", "--backend cpu --threads 2")
    knn(on_cpu, KNN_PRUNING="on")
    whole = Path("out.h5").read_bytes()
    measured = report()["pairs"]["reranked"]
    knn(f"{on_cpu} --memory 4M", KNN_PRUNING="on")
    assert report()["pairs"]["reranked"] > 1.5 * measured
    assert Path("out.h5").read_bytes() == whole


def test_dry_run_shows_why():
    write_cloud(200_000)
    text = knn(f"{SELF_JOIN} --dry-run --split auto", ranks=2).stdout
    ways = re.findall(r"^ *(train|queries) +(filter|tree) .* (chosen|no quicker)$", text, re.MULTILINE)
    assert len(ways) == 4
    ((split, method, _),) = [way for way in ways if way[2] == "chosen"]
    assert f"{method}, with --split {split}" in text


@pytest.mark.parametrize(
    ("option", "variables", "choices"),
    [("--split rows", {}, "auto, train or queries"), ("", {"KNN_PRUNING": "yes"}, "KNN_PRUNING")],
)
def test_an_unknown_choice_is_refused(tables, option, variables, choices):
    assert choices in error_of(f"{SEARCH} {option}", **variables)
