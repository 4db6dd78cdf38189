"""Radius, counts, components, groups and skipped rows: limits, refusals, and the commands that read them."""

import dataclasses
import errno
import json
import os
import re
import resource
import shutil
import signal
from pathlib import Path

import h5py
import numpy as np
import pytest
from oracle import Case
from program import (
    BACKEND,
    CHECKOUT,
    SANITIZED,
    error_of,
    folder_content,
    knn,
    peak_mebibytes,
    random_rows,
    read_rows,
    write_rows,
)
from stopping import paused, resume, started, stop, work_files

TRAIN, QUERY = random_rows(200, 3, seed=1), random_rows(40, 3, seed=2)
QUERY[5] = 100
LABELS = np.arange(200) % 3
WITHIN = Case(TRAIN, QUERY, radii=(4,))
PADDED = Case(TRAIN, QUERY, k=6, radii=(3,))
COUNTS = Case(TRAIN, QUERY, radii=(2, 4), count=True)
COMPONENTS = Case(TRAIN, radii=(2,), min_size=2)
GROUPED = Case(TRAIN, k=3, group="other", train_groups=LABELS)
KTH = Case(TRAIN, QUERY, k=6, kth_only=True)
SLOWLY = "--batch-rows 8 --checkpoint-seconds 0"


def asking(case):
    return f"{case.write()} --backend {BACKEND}"


def change(name, place, value):
    with h5py.File("out.h5", "r+") as result:
        result[name][place] = value


@pytest.mark.parametrize(
    "options,words",
    [
        ("", "-k is missing"),
        ("--radius 1,2", "one value"),
        ("--radius 1 --radius 2 --count", "once"),
        ("--radius 2,1 --count", "ascend"),
        ("--radius nan", "takes a number"),
        ("--radius 1arcsec", "great-circle"),
        ("--radius=-1", "0 or more"),
        ("--count", "--radius is missing"),
        ("--count --radius 1 -k 2", "Leave out -k"),
        ("--kth-only --radius 1", "-k is missing"),
        ("-k 2 --group same", "--train-groups is missing"),
        ("-k 2 --train-groups y.npy", "--group is missing"),
        ("-k 2 --group same --train-groups y.npy --query train.h5", "--query-groups is missing"),
        ("-k 2 --group same --train-groups y.npy --query-groups y.npy", "Leave out --query-groups"),
        ("-k 2 --group same --train-groups y.npy --query train.h5 --query-groups text.npy", "one kind"),
        ("-k 2 --group same --train-groups train.h5:x", "3 columns"),
        ("-k 2 --box auto", "BoxSize"),
        ("--radius 1 --metric great-circle", "two columns"),
        ("--radius 1 --memory 1K", "Give at least"),
    ],
)
def test_a_mistake_is_named(options, words):
    write_rows("train.h5", TRAIN)
    np.save("y.npy", LABELS), np.save("text.npy", LABELS.astype(str))
    assert words in error_of(f"--train train.h5 -o out.h5 --backend {BACKEND} {options}")


@pytest.mark.parametrize("case", [WITHIN, COUNTS, COMPONENTS, GROUPED, PADDED])
@pytest.mark.parametrize("ranks", [None, 2])
def test_an_invalid_row_is_located_and_skipping_is_offered(case, ranks):
    rows = TRAIN.copy()
    rows[150, 1] = np.nan
    message = error_of(asking(dataclasses.replace(case, train=rows)), ranks)
    assert "row 150 of" in message and "train.h5" in message and "--skip-invalid" in message


def test_missing_cells_are_skipped_and_counted():
    Path("t.csv").write_text("a,b\n0,0\n1,\n0,2\nNA,1\n")
    text = knn(f"--train t.csv -k 2 --skip-invalid -o out.h5 --backend {BACKEND}").stdout
    assert "Skipped:  2 invalid training rows" in text
    assert read_rows("out.h5", "neighbors").tolist() == [[2, -1], [-1, -1], [0, -1], [-1, -1]]
    knn("verify out.h5")


@pytest.mark.parametrize("case", [WITHIN, COUNTS, COMPONENTS, GROUPED])
@pytest.mark.parametrize("ranks", [None, 3])
def test_nothing_to_find_and_nobody_to_ask(case, ranks):
    """Every row is invalid; there are fewer rows than ranks; there is no query."""
    spoilt = dataclasses.replace(case, train=TRAIN * np.nan, skip_invalid=True)
    few = dataclasses.replace(case, train=TRAIN[:2], k=case.k and 1, train_groups=case.group and LABELS[:2])
    unasked = [] if case.query is None else [dataclasses.replace(case, query=QUERY[:0])]
    for empty in [spoilt, few, *unasked]:
        knn(f"{asking(empty)} --overwrite", ranks)
        empty.check()
        knn("verify out.h5")


def test_the_radius_has_units_and_may_be_in_a_file():
    write_rows("train.h5", [[0, 0], [0, 0.01], [0, 0.1], [0, 1]])
    Path("c.toml").write_text('radius = ["37arcsec", "7 arcmin", 0.5, "2deg"]\ncount = true')
    knn(f"--config c.toml --train train.h5 --metric great-circle -o out.h5 --backend {BACKEND}")
    assert read_rows("out.h5", "counts")[0].tolist() == [1, 2, 2, 3]


@pytest.mark.parametrize("size,columns,box", [(19.0, "", 19), ([19.0, 20, 21], "--columns 1:3", [20, 21])])
def test_the_box_of_a_snapshot_is_used_or_mentioned(size, columns, box):
    write_rows("train.h5", TRAIN, "PartType1/Coordinates")
    with h5py.File("train.h5", "a") as file:
        file.create_group("Header").attrs["BoxSize"] = size
    search = f"--train train.h5 {columns} -k 3 -o out.h5 --overwrite --backend {BACKEND}"
    for options in ("", "--box 7"):
        assert "Pass --box auto" in knn(f"{search} {options}").stdout
    assert "Note:" not in knn(f"{search} --box auto", ranks=2).stdout
    Case(TRAIN[:, 1:] if columns else TRAIN, k=3, box=box).check()


def test_a_box_that_is_in_doubt_is_refused():
    for name, size in [("a.h5", [1.0, 2, 3]), ("b.h5", 4.0)]:
        with h5py.File(name, "w") as file:
            file["points"], file["table/x"], file["table/y"], file["table/z"] = TRAIN, *TRAIN.T
            file.create_group("Header").attrs["BoxSize"] = size
    search = f"-k 1 --box auto -o out.h5 --backend {BACKEND}"
    assert "different boxes" in error_of(f"--train a.h5:points --query b.h5:points {search}")
    assert "no cube" in error_of(f"--train a.h5:table --columns z,y,x {search}")


@pytest.mark.parametrize("case", [dataclasses.replace(WITHIN, query=None), COMPONENTS, GROUPED])
def test_a_signal_to_one_rank_stops_them_all(case):
    question = f"{asking(case)} {SLOWLY}"
    with paused(question, ranks=3) as run:
        os.kill(run.pid(2), signal.SIGTERM)
        assert "--resume" in run.end(75)
    assert resume(question)["resumed"] > 0
    case.check()


@pytest.mark.parametrize("ranks,split", [(None, "train"), (2, "train"), (2, "queries")])
def test_a_list_beyond_the_budget_is_filled_in_pieces_and_resumed_midway(ranks, split):
    case = Case(random_rows(40_000, 2, seed=1), np.float32([[50, 50], [0, 0], [20, 0], [1, 1]]), radii=(12,))
    question = f"{asking(case)} --split {split} --threads 1"
    # The first checkpoint follows the counting, and the second the empty list.
    stop(f"{question} --memory 8M --checkpoint-seconds 0", 4, ranks)
    answered, *_, filled, _, _, _ = np.frombuffer(Path("out.h5.checkpoint").read_bytes()[-80:-16], np.int64)
    assert answered == 1 and 0 < filled < case.answer()["offsets"][2]
    resume(f"{question} --memory 12M")
    case.check()


@pytest.mark.skipif(SANITIZED, reason="the sanitizers' own memory would be measured")
def test_neither_the_result_nor_a_list_has_to_fit_in_memory():
    rows = np.arange(550_000, dtype=np.float32)[:, None] // 3
    write_rows("train.h5", rows)
    search = "--train train.h5 -o out.h5 --overwrite --backend cpu --memory 32M --radius 1e9"
    most = peak_mebibytes(f"{search} --train-rows 0:1 --query-rows 0:1") + 32
    assert peak_mebibytes(f"{search} --train-rows 0:2000 --query-rows 0:2000") < most
    assert read_rows("out.h5", "offsets")[-1] == 2000 * 1999
    assert peak_mebibytes(f"{search} --query-rows 0:1") < most
    assert np.array_equal(read_rows("out.h5", "neighbors"), np.arange(1, len(rows)))
    # On two ranks, verify takes so long a list in two pages.
    knn("verify out.h5", ranks=2)
    change("neighbors", -2, 0)
    assert "entry 549997 of query 0" in error_of("verify out.h5", ranks=2, code=1)


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))


@pytest.mark.parametrize("options", ["", "--dry-run", "--batch-rows 50"])
def test_lists_that_would_not_fit_are_refused_with_their_size(options):
    question = Case(TRAIN, radii=(100,)).write()
    before = folder_content()
    with started(f"{question} --backend cpu {options}", preexec_fn=limit_file_size) as run:
        message = run.error(1)
    assert all(words in message for words in ["39800 pairs", "KiB", "--count", "-k"])
    assert folder_content() == before


def test_a_quota_that_ends_after_the_counting_loses_nothing():
    question = f"{asking(WITHIN)} {SLOWLY}"
    with started(question, f"fallocate out.h5.partial 1 fail {errno.EDQUOT}") as run:
        assert "--count" in run.error(1)
    assert resume(question)["resumed"] > 0
    WITHIN.check()


def test_a_kill_while_the_lists_get_their_room_loses_nothing():
    question = f"{asking(WITHIN)} {SLOWLY} --overwrite"
    with started(question) as run:
        run.end(0)
        calls = [line.split()[0] for line in run.trace() if line.endswith("out.h5.partial")]
    # From the flush that precedes it to the second reservation, the file is HDF5's to change.
    end = [i for i, call in enumerate(calls) if call == "fallocate"][1]
    begin = max(i for i in range(end) if calls[i] == "fsync")
    first, last = calls[:begin].count("pwrite"), calls[:end].count("pwrite") - 1
    assert first < last
    for skipped in range(first, last + 1, 2):
        Path("out.h5").unlink()
        with started(question, f"pwrite out.h5.partial {skipped} signal {signal.SIGKILL:d}") as run:
            run.end(-signal.SIGKILL)
        assert resume(question)["resumed"] > 0
        WITHIN.check()


@pytest.mark.parametrize("ranks", [None, 3])
def test_a_dry_run_estimates_the_lists(ranks):
    case = Case(random_rows(3000, 3, seed=1), radii=(3,))
    question = asking(case)
    before = folder_content()
    text = knn(f"{question} --dry-run", ranks).stdout
    estimate = int(re.search(r"about ([\d,]+) neighbours", text)[1].replace(",", ""))
    assert estimate == pytest.approx(case.answer()["offsets"][-1], rel=0.05)
    assert folder_content() == before


@pytest.mark.parametrize(
    "case,changes,words",
    [
        (WITHIN, {"radii": (5,)}, "--radius was 4 and is now 5"),
        (WITHIN, {"count": True}, "--count was off"),
        (WITHIN, {"k": 1}, "-k was none"),
        (COUNTS, {"radii": (3, 4)}, "--radius was 2,4"),
        (COMPONENTS, {"min_size": 3}, "--min-size was 2"),
        (GROUPED, {"group": "same"}, "--group was other"),
        (GROUPED, {"skip_invalid": True}, "--skip-invalid was off"),
        (GROUPED, {"train_groups": np.r_[LABELS[:-1], 0]}, "the groups have changed"),
        (KTH, {"kth_only": False}, "--kth-only was on"),
    ],
)
def test_another_question_is_not_resumed(case, changes, words):
    stop(f"{asking(case)} {SLOWLY}")
    other = asking(dataclasses.replace(case, **changes))
    assert words in error_of(f"{other} --resume")
    resume(asking(case))
    assert "already" in knn(f"{asking(case)} --resume").stdout
    assert "--overwrite" in error_of(f"{asking(dataclasses.replace(case, **changes))} --resume")


def test_a_checkpoint_of_format_3_resumes():
    """It was made with all lists counted, and two of five blocks filled."""
    question = asking(Case((np.arange(40 * 3).reshape(40, 3) ** 2 % 31).astype(np.float32), radii=(9,)))
    shutil.copytree(CHECKOUT / "tests/fixtures/checkpoint_v3", ".", dirs_exist_ok=True)
    assert resume(question, ranks=2)["resumed"] == 40 * (40 + 16) // 2
    Case(read_rows("train.h5", "x"), radii=(9,)).check()


@pytest.mark.parametrize("checkpoints", ["0", "600"])
def test_groups_that_change_during_the_search_are_an_error(checkpoints):
    question = f"{asking(GROUPED)} --batch-rows 8 --checkpoint-seconds {checkpoints}"
    with started(question, "pwrite out.h5.partial 5 pause", ranks=2) as run:
        run.wait_for_pause()
        np.save("train_groups.npy", LABELS[::-1])
        assert "train_groups.npy was modified" in run.error(2)
    assert not Path("out.h5").exists()


def test_new_permissions_of_the_groups_are_no_change():
    with paused(f"{asking(GROUPED)} {SLOWLY}") as run:
        Path("train_groups.npy").chmod(0o600)
        run.end(0)
    GROUPED.check()
    assert work_files() == []


def test_labels_that_change_during_a_prediction_are_an_error():
    knn(asking(GROUPED))
    with started("predict out.h5 --labels train_groups.npy -o p.h5", "pwrite p.h5.partial 0 pause") as run:
        run.wait_for_pause()
        np.save("train_groups.npy", LABELS[::-1])
        assert "train_groups.npy was modified" in run.error(2)
    assert not Path("p.h5").exists()


def test_no_output_replaces_the_groups():
    write_rows("train.h5", TRAIN), write_rows("y.h5", LABELS)
    search = f"--train train.h5 -k 2 --group same --train-groups y.h5 --overwrite --backend {BACKEND}"
    assert "is an input" in error_of(f"{search} -o y.h5")
    knn(f"{search} -o out.h5")
    assert "is an input" in error_of("export out.h5 --format anndata -o y.h5 --overwrite")


def test_verify_needs_the_same_groups():
    knn(asking(GROUPED))
    Path("train_groups.npy").unlink()
    assert "--train-groups" in error_of("verify out.h5", ranks=2)
    np.save("renamed.npy", np.array(["x", "y", "z"])[LABELS]), np.save("other.npy", LABELS // 2)
    knn("verify out.h5 --train-groups renamed.npy")
    assert "groups have changed" in error_of("verify out.h5 --train-groups other.npy")


@pytest.mark.parametrize(
    "case,name,place,value,words",
    [
        (WITHIN, "distances", 3, 0.25, "at distance 0.25"),
        (WITHIN, "offsets", 1, 0, "ends after 0 entries"),
        (WITHIN, "offsets", 6, WITHIN.answer()["offsets"][6] + 1, "finds no more"),
        (PADDED, "neighbors", (5, 0), 7, "finds no more"),
        (KTH, "neighbors", (9, 0), -1, "query 9"),
        (COUNTS, "counts", (5, 1), 1, "query 5 has 1 rows within 4"),
        (COMPONENTS, "component", 199, 198, "row 199 has the component 198"),
    ],
)
def test_verify_finds_one_wrong_value(case, name, place, value, words):
    knn(asking(case))
    change(name, place, value)
    assert words in error_of("verify out.h5 --sample 200", ranks=2, code=1)


@pytest.mark.parametrize("labels", [np.arange(200), np.full(200, -1), np.zeros(200)])
def test_a_sample_finds_components_that_are_split_dropped_or_merged(labels):
    knn(asking(COMPONENTS))
    change("component", ..., labels)
    assert "component" in error_of("verify out.h5 --sample 50", code=1)


def lists_of(case):
    """Each query's rows and distances, without padding."""
    answer = dataclasses.replace(case, k=None).answer()
    pairs = zip(
        *(np.split(answer[name], answer["offsets"][1:-1]) for name in ("neighbors", "distances")), strict=True
    )
    return [(rows[: case.k], distances[: case.k]) for rows, distances in pairs]


@pytest.mark.parametrize("case,k", [(WITHIN, None), (WITHIN, 2), (PADDED, None)])
def test_only_real_neighbours_vote(case, k):
    knn(asking(case))
    np.save("y.npy", LABELS - 1)
    lists = [rows[:k] for rows, _ in lists_of(case)]
    predict = "predict out.h5" + (f" -k {k}" if k else "")
    knn(f"{predict} --targets y.npy -o means.h5"), knn(f"{predict} --labels y.npy -o votes.h5")
    means = [LABELS[rows].mean() - 1 if len(rows) else np.nan for rows in lists]
    np.testing.assert_allclose(read_rows("means.h5", "predictions"), means, atol=1e-15)
    shares = np.array([np.bincount(LABELS[rows], minlength=3) / max(len(rows), 1) for rows in lists])
    np.testing.assert_allclose(read_rows("votes.h5", "probabilities"), shares)
    assert read_rows("votes.h5", "no_prediction") == -2 and not shares[5].any()
    assert np.array_equal(
        read_rows("votes.h5", "predictions"), np.where(shares.any(axis=1), shares.argmax(axis=1) - 1, -2)
    )


def test_lists_of_any_length_are_exported_as_range_truth():
    knn(asking(WITHIN))
    knn("export out.h5 --format big-ann -o truth.bin"), knn("export out.h5 --format ivecs -o truth.ivecs")
    answer = WITHIN.answer()
    entries = len(answer["neighbors"])
    words = np.fromfile("truth.bin", "<i4")
    assert words[:-entries].tolist() == [40, entries, *np.diff(answer["offsets"]), *answer["neighbors"]]
    np.testing.assert_allclose(words[-entries:].view("<f4"), answer["distances"] ** 2, rtol=1e-6)
    assert np.fromfile("truth.ivecs", "<i4").tolist() == [
        n for rows, _ in lists_of(WITHIN) for n in (len(rows), *rows)
    ]


def test_flat_formats_keep_the_padding():
    knn(asking(PADDED))
    knn("export out.h5 --format big-ann -o truth.bin"), knn("export out.h5 --format ivecs -o truth.ivecs")
    answer = PADDED.answer()
    assert np.fromfile("truth.bin", "<i4", 242).tolist() == [40, 6, *answer["neighbors"].ravel()]
    np.testing.assert_allclose(
        np.fromfile("truth.bin", "<f4")[242:], answer["distances"].ravel() ** 2, rtol=1e-6
    )
    assert np.array_equal(np.fromfile("truth.ivecs", "<i4").reshape(40, 7)[:, 1:], answer["neighbors"])
    assert "--radius" in error_of("export out.h5 --format ann-benchmarks -o truth.hdf5")


@pytest.mark.parametrize("k", [None, 4])
def test_a_graph_has_only_real_neighbours(k):
    case = Case(TRAIN, k=k, radii=(3,))
    knn(asking(case))
    knn("export out.h5 --format anndata -o graph.h5ad")
    rows, distances = zip(*lists_of(case), strict=True)
    assert np.diff(read_rows("graph.h5ad", "obsp/distances/indptr")).tolist() == list(map(len, rows))
    assert np.array_equal(read_rows("graph.h5ad", "obsp/distances/indices"), np.concatenate(rows))
    assert np.array_equal(read_rows("graph.h5ad", "obsp/distances/data"), np.concatenate(distances))


@pytest.mark.parametrize("case,words", [(COUNTS, "counts"), (COMPONENTS, "components"), (KTH, "--kth-only")])
def test_a_result_without_lists_is_refused_by_name(case, words):
    knn(asking(case))
    np.save("y.npy", LABELS)
    assert words in error_of("predict out.h5 --labels y.npy -o p.h5")
    for name in ("ann-benchmarks", "big-ann", "ivecs", "anndata"):
        assert words in error_of(f"export out.h5 --format {name} -o other")


def test_offsets_that_do_not_divide_the_lists_are_refused():
    knn(asking(WITHIN))
    change("offsets", 7, 10**9)
    for command in ("verify out.h5", "export out.h5 --format ivecs -o a.ivecs"):
        assert "damaged" in error_of(command)


@pytest.mark.parametrize("writers", ["one", "all"])
@pytest.mark.parametrize("case", [WITHIN, KTH])
def test_the_report_has_the_traffic_of_each_rank(case, writers):
    knn(f"{asking(case)} --split train --report report.json", ranks=3, KNN_WRITERS=writers)
    case.check()
    report = json.loads(Path("report.json").read_text())
    written = [rank["bytes_written"] for rank in report["ranks"]]
    assert sum(written) == sum(array.nbytes for array in case.answer().values())
    assert [count > 0 for count in written] == [True, writers == "all", writers == "all"]
    received = [rank["bytes_received"] for rank in report["ranks"]]
    assert min(received) > 0 and sum(received) == report["bytes_exchanged"]


@pytest.mark.parametrize("first", [0, 90, 160])
def test_the_long_lists_of_one_rank_are_written_by_all(first):
    rows = TRAIN.copy()
    rows[first : first + 40] = rows[first]
    case = Case(rows, radii=(0.5,))
    knn(f"{asking(case)} --report report.json", ranks=4, KNN_WRITERS="all")
    case.check()
    written = [rank["bytes_written"] for rank in json.loads(Path("report.json").read_text())["ranks"]]
    assert sum(written) == sum(array.nbytes for array in case.answer().values())
    assert max(written) < 1.3 * np.mean(written)
