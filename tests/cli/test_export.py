"""knn_mpi export: each format's layout and distances, on points whose neighbours can be seen by eye."""

import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from program import BACKEND, error_of, knn, read_rows, write_rows

FORMATS = ["ann-benchmarks", "big-ann", "ivecs", "anndata"]
TRAIN = np.array([[3, 4], [0, 2], [-5, 0], [1, 0]], np.float32)
QUERY = np.array([[0, 4], [2, 0]], np.float32)


def search(options, train=TRAIN, query=QUERY):
    write_rows("train.h5", train)
    if query is not None:
        write_rows("query.h5", query)
        options += " --query query.h5"
    knn(f"--train train.h5 {options} -o out.h5 --overwrite --backend {BACKEND}")


def export(name, options="", ranks=None):
    return knn(f"export out.h5 --format {name} -o export --overwrite {options}", ranks)


def refusal(name, options="", ranks=None):
    return error_of(f"export out.h5 --format {name} -o refused {options}", ranks)


def attributes(name="/"):
    with h5py.File("export") as file:
        return {key: value for key, value in file[name].attrs.items() if key != "knn_mpi_version"}


def big_ann():
    queries, k = np.fromfile("export", "<u4", 2)
    rows, distances = np.fromfile("export", "<i4", offset=8).reshape(2, queries, k)
    return rows, distances.view("<f4")


def graph():
    """Each row's columns, and each row's distances."""
    data, indices, indptr = (
        read_rows("export", f"obsp/distances/{n}") for n in ("data", "indices", "indptr")
    )
    assert indptr[0] == 0 and indptr[-1] == len(data)
    return [[row.tolist() for row in np.split(values, indptr[1:-1])] for values in (indices, data)]


def claim_training_rows(rows, last_neighbor):
    """Makes the result that of a far larger table."""
    with h5py.File("out.h5", "a") as result:
        result["train/rows"][0] = rows
        result["neighbors"][-1, -1] = last_neighbor


@pytest.mark.parametrize(
    ("metric", "rows", "distances"),
    [
        ("euclidean", [[1, 0], [3, 1]], [[4, 9], [1, 8]]),
        ("sqeuclidean", [[1, 0], [3, 1]], [[4, 9], [1, 8]]),
        ("cosine", [[1, 0], [3, 0]], [[1, 0.8], [1, 0.6]]),
        ("inner-product", [[0, 1], [0, 3]], [[16, 8], [6, 2]]),
    ],
)
def test_big_ann(metric, rows, distances):
    search(f"-k 2 --metric {metric}")
    export("big-ann")
    np.testing.assert_array_equal(big_ann()[0], rows)
    np.testing.assert_array_equal(big_ann()[1], np.float32(distances))


def test_ivecs_takes_any_metric_and_needs_no_inputs():
    search("-k 3 --metric chebyshev")
    os.remove("train.h5")
    Path("export.partial").write_bytes(bytes(1000))  # as a killed run leaves it
    export("ivecs")
    assert np.fromfile("export", "<i4").tolist() == [3, 1, 0, 3, 3, 3, 1, 0]
    assert sorted(os.listdir()) == ["export", "out.h5", "query.h5"]


@pytest.mark.parametrize(
    ("metric", "name", "distances"),
    [
        ("euclidean", "euclidean", [[2, 3], [1, 8**0.5]]),
        ("sqeuclidean", "euclidean", [[2, 3], [1, 8**0.5]]),
        ("cosine", "angular", [[0, 0.2], [0, 0.4]]),
    ],
)
def test_ann_benchmarks(metric, name, distances):
    search(f"-k 2 --metric {metric}")
    export("ann-benchmarks")
    assert attributes() == {"type": "dense", "distance": name, "dimension": 2, "point_type": "float"}
    for dataset, expected in [
        ("train", TRAIN),
        ("test", QUERY),
        ("neighbors", read_rows("out.h5", "neighbors").astype(np.int32)),
        ("distances", np.float32(distances)),
    ]:
        np.testing.assert_array_equal(read_rows("export", dataset), expected, strict=True)


@pytest.mark.parametrize(("stored", "exported"), [("u1", "f4"), ("f2", "f4"), ("i4", "f8"), (">f8", "f8")])
def test_ann_benchmarks_stores_vectors_as_floats_that_lose_nothing(stored, exported):
    search("-k 1", np.abs(TRAIN).astype(stored))
    export("ann-benchmarks")
    np.testing.assert_array_equal(read_rows("export", "train"), np.abs(TRAIN).astype(exported), strict=True)
    np.testing.assert_array_equal(read_rows("export", "test"), QUERY.astype(exported), strict=True)


@pytest.mark.parametrize("packed", [False, True])
def test_ann_benchmarks_has_a_boolean_a_bit_and_fractions_of_them(packed):
    bits = np.arange(16) < np.array([[0], [3], [16], [4]])
    stored = np.packbits(bits, axis=1) if packed else bits
    search("-k 3 --metric hamming", stored[:3], stored[3:])
    assert read_rows("out.h5", "distances").tolist() == [[1, 4, 12]]
    export("ann-benchmarks")
    assert attributes() == {"type": "dense", "distance": "hamming", "dimension": 16, "point_type": "bit"}
    np.testing.assert_array_equal(read_rows("export", "train"), bits[:3], strict=True)
    assert read_rows("export", "distances").tolist() == [[1 / 16, 1 / 4, 3 / 4]]


def test_ann_benchmarks_follows_moved_inputs_and_refuses_other_ones():
    search("-k 2")
    os.rename("train.h5", "moved.h5")
    assert "--train" in refusal("ann-benchmarks")
    export("ann-benchmarks", "--train moved.h5")
    np.testing.assert_array_equal(read_rows("export", "train"), TRAIN)
    write_rows("moved.h5", TRAIN[::-1])
    assert "they are now" in refusal("ann-benchmarks", "--train moved.h5")
    write_rows("moved.h5", TRAIN[:, :1])
    assert "columns" in refusal("ann-benchmarks", "--train moved.h5")


def test_ann_benchmarks_refuses_lists_that_leave_out_a_training_row():
    search("-k 2", query=None)
    assert "--include-self" in refusal("ann-benchmarks")
    search("-k 2 --include-self", query=None)
    export("ann-benchmarks")
    np.testing.assert_array_equal(read_rows("export", "test"), TRAIN)


@pytest.mark.parametrize("options", ["-k 2", "-k 3 --include-self", "-k 2 --metric sqeuclidean"])
def test_anndata(options):
    search(options, np.float32([[0], [7], [3], [1]]), None)
    export("anndata")
    assert graph() == [[[3, 2], [2, 3], [3, 0], [0, 2]], [[1, 3], [4, 6], [2, 3], [1, 2]]]
    assert attributes() == {"encoding-type": "anndata", "encoding-version": "0.1.0"}
    assert attributes("obsp/distances")["encoding-type"] == "csr_matrix"
    assert attributes("obsp/distances")["shape"].tolist() == [4, 4]
    assert read_rows("export", "obs/_index").tolist() == [b"0", b"1", b"2", b"3"]
    assert read_rows("export", "uns/neighbors/params/n_neighbors") == 3
    assert read_rows("export", "uns/neighbors/params/metric") == b"euclidean"


def test_anndata_keeps_duplicates_and_never_a_row_itself():
    same = np.ones((4, 1), np.float32)
    search("-k 3 --include-self", same, None)
    export("anndata")
    assert graph() == [[[1, 2], [0, 2], [0, 1], [0, 1]], [[0, 0]] * 4]


def test_anndata_needs_a_graph_among_one_set_of_rows():
    search("-k 2", query=TRAIN)
    assert "no self-join" in refusal("anndata")
    search("-k 1 --include-self", query=None)
    assert "larger -k" in refusal("anndata")
    search("-k 2 --query train.h5", query=None)
    export("anndata")
    assert graph()[0] == [[1], [3], [1], [1]]


def test_row_ranges():
    line = np.float32([[0], [10], [21], [33], [46], [31], [12]])
    search("-k 2 --train-rows 1:5 --query-rows 5:7", line, None)
    assert "whole table" in export("ivecs").stdout
    assert np.fromfile("export", "<i4").tolist() == [2, 3, 2, 2, 1, 2]
    export("ann-benchmarks")
    np.testing.assert_array_equal(read_rows("export", "train"), line[1:5])
    np.testing.assert_array_equal(read_rows("export", "test"), line[5:7])
    assert read_rows("export", "neighbors").tolist() == [[2, 1], [0, 1]]
    assert "equal --train-rows and --query-rows" in refusal("anndata")

    search("-k 1 --train-rows 2:5 --query-rows 2:5", line, None)
    export("anndata")
    assert graph() == [[[1], [0], [1]], [[12], [12], [13]]]
    assert read_rows("export", "obs/_index").tolist() == [b"2", b"3", b"4"]


@pytest.mark.parametrize(
    ("metric", "formats"),
    [
        ("inner-product", ["ann-benchmarks", "anndata"]),
        ("manhattan", ["ann-benchmarks", "big-ann"]),
        ("chebyshev", ["ann-benchmarks", "big-ann"]),
        ("hamming", ["big-ann", "anndata"]),
    ],
)
def test_a_metric_that_the_format_cannot_name(metric, formats):
    search(f"-k 2 --metric {metric} --include-self", np.abs(TRAIN).astype(np.uint8), None)
    for name in formats:
        assert f"searched by {metric}, and the {name} format" in refusal(name)


def test_numbers_beyond_32_bits():
    search("-k 2")
    claim_training_rows(2**31 + 5, last_neighbor=2**31 - 1)
    export("big-ann")
    assert big_ann()[0][-1, -1] == 2**31 - 1
    claim_training_rows(2**31 + 5, last_neighbor=2**31)
    for name in FORMATS[:3]:
        assert "32-bit" in refusal(name)

    search("-k 2", TRAIN * np.float32(1e20))
    assert "float32" in refusal("big-ann")
    export("ann-benchmarks")  # whose distances are not squared


@pytest.mark.parametrize(("dataset", "value"), [("neighbors", -1), ("neighbors", 4), ("distances", np.nan)])
def test_a_damaged_result(dataset, value):
    search("-k 2 --include-self", query=None)
    with h5py.File("out.h5", "a") as result:
        result[dataset][0, 1] = value
    for name in FORMATS:
        assert "damaged" in refusal(name)


def test_a_row_in_the_list_that_it_was_left_out_of():
    search("-k 2 --query-rows 1:4", query=None)
    with h5py.File("out.h5", "a") as result:
        result["neighbors"][1, 0] = 2
    assert "damaged" in refusal("ivecs")


def test_no_queries():
    search("-k 2", query=QUERY[:0])
    export("big-ann")
    assert np.fromfile("export", "<u4").tolist() == [0, 2]
    export("ivecs")
    assert os.path.getsize("export") == 0
    export("ann-benchmarks")
    assert read_rows("export", "test").shape == read_rows("export", "neighbors").shape == (0, 2)


def test_more_lists_than_a_batch_holds():
    rows = np.random.default_rng(1).integers(0, 100, (1500, 8)).astype(np.uint8)
    search("-k 200 --include-self --metric sqeuclidean", rows, None)
    neighbors, squares = read_rows("out.h5", "neighbors"), read_rows("out.h5", "distances")
    export("big-ann")
    np.testing.assert_array_equal(big_ann()[0], neighbors)
    np.testing.assert_array_equal(big_ann()[1], squares)
    export("ivecs")
    np.testing.assert_array_equal(np.fromfile("export", "<i4").reshape(-1, 201)[:, 1:], neighbors)
    export("anndata")
    assert graph() == [neighbors[:, 1:].tolist(), np.sqrt(squares[:, 1:]).tolist()]
    export("ann-benchmarks")
    np.testing.assert_array_equal(read_rows("export", "neighbors"), neighbors)


def test_more_rows_than_a_piece_holds():
    rows = np.random.default_rng(1).integers(0, 100, (1500, 3000)).astype(np.uint8)
    search("-k 2", rows, rows[-3:])
    export("ann-benchmarks")
    np.testing.assert_array_equal(read_rows("export", "train"), rows)
    np.testing.assert_array_equal(read_rows("export", "test"), rows[-3:])


@pytest.mark.parametrize("name", FORMATS)
def test_no_file_is_lost(name):
    write_rows("part.h5", TRAIN)
    layout = h5py.VirtualLayout(TRAIN.shape, TRAIN.dtype)
    layout[:] = h5py.VirtualSource("part.h5", "x", TRAIN.shape)
    with h5py.File("train.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    knn(f"--train train.h5 -k 2 --include-self -o out.h5 --backend {BACKEND}")
    Path("other").write_text("mine")
    Path("stopped.checkpoint").write_text("work")
    command = f"export out.h5 --format {name}"
    assert "--overwrite" in error_of(f"{command} -o other")
    assert "unfinished search" in error_of(f"{command} -o stopped --overwrite")
    for path in ["out.h5", "train.h5", "part.h5"]:
        assert "is an input" in error_of(f"{command} -o {path} --overwrite")


def test_an_export_among_the_shards_is_no_shard():
    write_rows("data/a.h5", TRAIN, "train")
    command = f"--train data -k 1 --include-self -o out.h5 --overwrite --backend {BACKEND}"
    knn(command)
    knn("export out.h5 --format ann-benchmarks -o data/benchmark.h5")
    knn(command)
    assert read_rows("out.h5", "train/rows").tolist() == [4]


def test_under_a_launcher():
    search("-k 2")
    export("ann-benchmarks")
    alone = Path("export").read_bytes()
    assert export("ann-benchmarks", ranks=3).stdout.count("Wrote") == 1
    assert Path("export").read_bytes() == alone
    assert "no self-join" in refusal("anndata", ranks=3)
