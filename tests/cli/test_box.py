"""--box: its answers, what it refuses, and the commands that read its result."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from program import BACKEND, SEARCH, assert_nearest, error_of, knn, random_rows, read_rows, write_rows
from stopping import QUESTION, SLOWLY, resume, stop

SELF_JOIN = f"--train train.h5 -k 5 -o out.h5 --backend {BACKEND}"
# For the `tables` fixture, whose values run from -9 to 9.
LENGTHS = [7, 0, 19, 2.5, 18, 0, 1, 40, 11]
BOX = f"--box {','.join(map(str, LENGTHS))}"


def attributes():
    with h5py.File("out.h5") as result:
        return dict(result.attrs)


@pytest.mark.parametrize(("metric", "ranks"), [("euclidean", None), ("sqeuclidean", 3)])
def test_a_length_a_column(tables, metric, ranks):
    text = knn(f"{SEARCH} {BOX} --metric {metric} --chunk-rows 90", ranks).stdout
    assert "periodic box of 7 x open x 19" in text
    assert_nearest("out.h5", *tables, 5, metric, box=LENGTHS)
    assert attributes()["box"].tolist() == LENGTHS and attributes()["metric"] == metric


@pytest.mark.parametrize("dtype", [np.int16, np.float32, np.float64])
def test_one_length_with_points_on_the_edge_and_far_outside(dtype):
    generator = np.random.default_rng(0)
    rows = (generator.integers(0, 17, (1500, 3)) + 16 * generator.integers(-40, 40, (1500, 3))).astype(dtype)
    rows[:3] = [[0], [16], [-16]]
    write_rows("train.h5", rows)
    knn(f"{SELF_JOIN} --box 16")
    assert_nearest("out.h5", rows, rows, 5, without_self=True, box=16)
    assert attributes()["box"].tolist() == [16, 16, 16]


def test_lengths_follow_the_chosen_columns(tables):
    train, query = tables
    knn(f"{SEARCH} --columns 2:4 --box 5,0")
    assert_nearest("out.h5", train[:, 2:4], query[:, 2:4], 5, box=[5, 0])


@pytest.mark.parametrize(
    ("setting", "options", "box"),
    [("12.5", "", 12.5), (str(LENGTHS), "", LENGTHS), (str(LENGTHS), "--box 6", 6)],
)
def test_a_box_from_a_config(tables, setting, options, box):
    Path("job.toml").write_text(f"box = {setting}\n")
    knn(f"{SEARCH} --config job.toml {options}")
    assert_nearest("out.h5", *tables, 5, box=box)


def test_zeros_are_no_box(tables):
    knn(SEARCH)
    plain = Path("out.h5").read_bytes()
    assert "box" not in attributes() and "box" not in attributes()["fingerprint"]
    for zeros in ("0", ",".join("0" * 9)):
        knn(f"{SEARCH} --overwrite --box {zeros}")
        assert Path("out.h5").read_bytes() == plain


def test_more_lengths_than_an_attribute_holds():
    rows = random_rows(8, 9000, seed=0)
    write_rows("train.h5", rows)
    box = [3 + column % 5 for column in range(9000)]
    knn(f"{SELF_JOIN} --box {','.join(map(str, box))}")
    assert_nearest("out.h5", rows, rows, 5, without_self=True, box=box)
    assert read_rows("out.h5", "box").tolist() == box
    knn("verify out.h5")
    assert "exists" in error_of(f"{SELF_JOIN} --resume --box {','.join(map(str, [*box[:-1], 1]))}")


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("--box", "--box needs a value"),
        ("--box -5", "not '-5'"),
        ("--box 1,nan", "not 'nan'"),
        ("--box 1,,2", "one a column"),
        ("--box 1 2", "unexpected argument '2'"),
        ("--box 1 --box=2", "--box takes one value, once"),
        ("--box 1,2", "2 lengths, and the rows have 9 columns"),
        ("--box 0,0", "2 lengths, and the rows have 9 columns"),
        ("--box 5 --metric manhattan", "--box does not apply to --metric manhattan"),
    ],
)
def test_mistakes_are_named(tables, options, named):
    assert named in error_of(f"{SEARCH} {options}")


def test_a_box_alone_is_no_self_check():
    assert "--train is missing" in error_of("--box 5")


def test_only_the_same_box_resumes(tables):
    stop(f"{QUESTION} {SLOWLY} --box 7")
    again = f"{QUESTION} --backend cpu --resume"
    assert "--box was 7 and is now none" in error_of(again)
    assert "--box was 7 and is now 7.000000000000001" in error_of(f"{again} --box 7.000000000000001")
    assert "--box was 7 and is now 7,0,19,2.5," in error_of(f"{again} {BOX}")
    assert resume(f"{QUESTION} --backend cpu --box {','.join(['7.0'] * 9)}", ranks=2)["resumed"] > 0
    assert_nearest("out.h5", *tables, 5, box=7)
    assert attributes()["fingerprint"].endswith(" query-rows=0:23 box=7")
    assert "already the finished result" in knn(f"{again} --box 7").stdout
    assert "exists" in error_of(again) and "exists" in error_of(f"{again} --box 8")


def test_an_open_search_does_not_resume_in_a_box(tables):
    stop()
    assert "--box was none and is now 7" in error_of(f"{QUESTION} --backend cpu --resume --box 7")


def test_verify_uses_the_results_box(tables):
    knn(f"{SEARCH} {BOX}")
    knn("verify out.h5", ranks=2)
    for box, code, named in [
        ([8] * 9, 1, "differs from the reference"),
        ([8] * 4, 2, "4 lengths"),
        ([-8] * 9, 2, "its box is missing or malformed"),
        ("wide", 2, "its box is missing or malformed"),
    ]:
        with h5py.File("out.h5", "a") as result:
            result.attrs["box"] = box
        assert named in error_of("verify out.h5", code=code)


@pytest.fixture
def ring():
    """Four points on a ring of length 10, where the first and the last are neighbours."""
    write_rows("train.h5", [[0.5], [2.5], [6.5], [9.5]])
    knn(f"{SELF_JOIN} --box 10".replace("-k 5", "-k 2"))


def test_only_formats_that_can_hold_a_periodic_result_are_exported(ring):
    for name in ("ann-benchmarks", "big-ann"):
        assert "no periodic metric" in error_of(f"export out.h5 --format {name} -o export")
    knn("export out.h5 --format ivecs -o out.ivecs")
    assert np.fromfile("out.ivecs", "<i4").tolist() == [2, 3, 1, 2, 0, 3, 2, 3, 0, 2, 0, 1]
    knn("export out.h5 --format anndata -o out.h5ad")
    assert read_rows("out.h5ad", "obsp/distances/data").tolist() == [1, 2, 2, 3, 3, 4, 1, 3]
    assert read_rows("out.h5ad", "uns/neighbors/params/box").tolist() == [10]


def test_predictions_are_weighed_by_periodic_distances(ring):
    write_rows("targets.h5", [0.0, 30.0, 0.0, 3.0])
    knn("predict out.h5 --targets targets.h5:x --weights distance -o mean.h5")
    assert read_rows("mean.h5", "predictions")[0] == pytest.approx((3 / 1 + 30 / 2) / (1 / 1 + 1 / 2))
