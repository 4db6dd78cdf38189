"""knn_mpi predict, on points of a line whose votes and means are worked out by hand."""

import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from program import BACKEND, error_of, knn, read_rows, write_rows

# Query 0 has rows 0, 1, 2, 3 at distances 1, 2, 4, 8. Query 1 has rows 3 and 4 at 0, then rows 2 and 1.
TRAIN = np.float32([[1], [2], [4], [8], [8], [50]])
QUERY = np.float32([[0], [8]])


def search(options="-k 4", train=TRAIN, query=QUERY):
    write_rows("train.h5", train)
    if query is not None:
        write_rows("query.h5", query)
        options += " --query query.h5"
    knn(f"--train train.h5 {options} -o out.h5 --overwrite --backend {BACKEND}")


def predict(kind, values, options="", ranks=None):
    """The datasets of the output."""
    write_rows("y.h5", values, "y")
    assert (
        knn(f"predict out.h5 --{kind} y.h5:y -o p.h5 --overwrite {options}", ranks).stdout.count("Wrote") == 1
    )
    with h5py.File("p.h5") as file:
        return {name: (d.asstr() if d.dtype == object else d)[...] for name, d in file.items()}


def refusal(kind, values, options="", ranks=None):
    write_rows("y.h5", values, "y")
    return error_of(f"predict out.h5 --{kind} y.h5:y -o refused.h5 {options}", ranks)


def lists_of(datasets):
    return {name: values.tolist() for name, values in datasets.items()}


def test_a_tied_vote_goes_to_the_lowest_class_and_every_class_has_a_column():
    search()
    assert lists_of(predict("labels", [7, -3, 7, -3, 7, 5])) == {
        "classes": [-3, 5, 7],
        "predictions": [-3, -3],
        "probabilities": [[0.5, 0, 0.5], [0.5, 0, 0.5]],
    }


def test_fewer_neighbors():
    search()
    found = predict("labels", [7, -3, 7, -3, 7, 5], "-k 3")
    assert found["predictions"].tolist() == [7, 7]
    assert found["probabilities"].tolist() == [[1 / 3, 0, 2 / 3]] * 2
    assert predict("targets", [10, 20, 60, 0, 0, 0], "-k 1")["predictions"].tolist() == [10, 0]
    assert "-k 4" in refusal("labels", [0] * 6, "-k 5")


def test_weights_are_inverse_distances_and_zero_distances_take_all():
    search()
    found = predict("labels", [1, 0, 0, 2, 1, 0], "--weights distance")
    assert found["predictions"].tolist() == [1, 1]
    assert found["probabilities"].tolist() == [[6 / 15, 8 / 15, 1 / 15], [0, 0.5, 0.5]]
    found = predict("targets", [15, 30, 60, 120, 100, 0], "--weights distance")
    assert lists_of(found) == {"predictions": [32, 110]}
    with h5py.File("p.h5") as file:
        assert (file.attrs["k"], file.attrs["weights"]) == (4, "distance")


def test_inner_products_are_no_weights():
    search("-k 2 --metric inner-product", query=QUERY[1:])
    assert "--weights uniform" in refusal("targets", [0] * 6, "--weights distance")
    assert predict("targets", [0, 0, 0, 2, 9, 4])["predictions"].tolist() == [3]


def test_a_prediction_is_shaped_like_a_row_of_targets():
    search()
    targets = np.arange(18.0).reshape(6, 3)
    assert predict("targets", targets)["predictions"].tolist() == [[4.5, 5.5, 6.5], [7.5, 8.5, 9.5]]
    assert predict("targets", targets[:, :1])["predictions"].tolist() == [[4.5], [7.5]]
    assert predict("targets", targets[:, 0])["predictions"].tolist() == [4.5, 7.5]


def test_each_column_of_labels_has_its_own_vote():
    search("-k 3")
    labels = np.array([[1, 0], [1, 2], [0, 2], [0, 2], [0, 0], [0, 0]])
    assert lists_of(predict("labels", labels)) == {
        "classes": [0, 1, 2],
        "predictions": [[1, 2], [0, 2]],
        "probabilities": [[[1 / 3, 2 / 3, 0], [1 / 3, 0, 2 / 3]], [[1, 0, 0], [1 / 3, 0, 2 / 3]]],
    }
    found = predict("labels", labels[:, :1])
    assert (found["predictions"].shape, found["probabilities"].shape) == ((2, 1), (2, 2))


@pytest.mark.parametrize("fixed_length", [False, True])
def test_text_labels_are_ordered_by_code_point(fixed_length):
    search("-k 2")
    labels = [name.encode() for name in ["b", "Z", "a", "été", "été", "a"]]
    found = predict("labels", np.array(labels, "S9" if fixed_length else h5py.string_dtype()))
    assert found["classes"].tolist() == ["Z", "a", "b", "été"]
    assert found["predictions"].tolist() == ["Z", "été"]


@pytest.mark.parametrize(
    ("stored", "low", "high", "written"),
    [
        ("i8", -(2**63), 2**63 - 1, "i8"),
        ("i8", 2**53, 2**53 + 1, "i8"),
        ("u8", 5, 2**64 - 1, "u8"),
        ("u1", 0, 255, "i8"),
        ("?", 0, 1, "i8"),
        ("f8", -2, 3, "i8"),
    ],
)
def test_labels_keep_every_bit(stored, low, high, written):
    search("-k 2")
    found = predict("labels", np.array([high, low, low, high, high, low], stored))
    for name in ["classes", "predictions"]:
        np.testing.assert_array_equal(found[name], np.array([low, high], written), strict=True)


def test_values_that_are_no_labels_or_targets():
    search()
    for value in [0.5, np.nan, 1e19]:
        message = refusal("labels", [0, 1, 0, 1, value, 0])
        assert "row 4" in message and "--targets" in message
    for value, word in [(np.nan, "NaN"), (-np.inf, "infinity"), (1e200, "magnitude")]:
        message = refusal("targets", [[0, 0], [0, 0], [0, value], [0, 0], [0, 0], [0, 0]])
        assert "row 2" in message and word in message
    assert "--labels" in refusal("targets", np.array([b"a"] * 6))
    assert "6" in refusal("labels", [0] * 5)


def test_a_self_join_predicts_each_row_from_the_others():
    search("-k 1", query=None)
    assert predict("targets", [0, 1, 2, 3, 4, 5])["predictions"].tolist() == [1, 0, 1, 4, 3, 3]


def test_only_the_rows_that_were_searched_need_values():
    search("-k 1 --train-rows 1:4 --query-rows 4:6", query=None)
    assert predict("targets", [np.nan, 1, 2, 3, np.nan, np.nan])["predictions"].tolist() == [3, 3]
    assert predict("labels", [9, 1, 1, 2, -1, -1])["classes"].tolist() == [1, 2]
    with h5py.File("p.h5") as file:
        assert file.attrs["query_rows"].tolist() == [4, 6]


def test_no_queries():
    search(query=QUERY[:0])
    found = predict("labels", [0, 1, 2, 0, 1, 2])
    assert (found["predictions"].shape, found["probabilities"].shape) == ((0,), (0, 3))
    assert predict("targets", np.ones((6, 2)))["predictions"].shape == (0, 2)


def test_more_queries_and_labels_than_a_batch_holds():
    random = np.random.default_rng(1)
    search("-k 9", random.random((300, 2)), random.random((1001, 2)))
    neighbors = read_rows("out.h5", "neighbors")
    targets = random.integers(0, 100, (300, 1000))
    found = predict("targets", targets, "-k 8 --threads 3")
    np.testing.assert_array_equal(found["predictions"], targets[neighbors[:, :8]].mean(axis=1))
    labels = targets % 2
    found = predict("labels", labels, "--threads 2")
    np.testing.assert_array_equal(found["probabilities"][:, :, 1], labels[neighbors].mean(axis=1))
    np.testing.assert_array_equal(found["predictions"], labels[neighbors].sum(axis=1) > 4)


def test_labels_that_are_all_different_are_refused():
    search()
    assert "classes" in refusal("labels", np.arange(6 * 180_000, dtype=np.int32).reshape(6, -1))


def read_back(text, options="", source="y.csv", kind="labels"):
    """The values of a text table, after a search in which each of four rows finds itself."""
    Path("y.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    knn(f"predict out.h5 --{kind} {source} -o p.h5 --overwrite {options}")
    with h5py.File("p.h5") as file:
        found = file["predictions"]
        return (found.asstr() if found.dtype == object else found)[...].tolist()


def text_refusal(text, kind="labels"):
    Path("y.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return error_of(f"predict out.h5 --{kind} y.csv -o refused.h5")


@pytest.fixture
def four_rows():
    search("-k 1 --include-self", TRAIN[:4], None)


@pytest.mark.usefixtures("four_rows")
def test_labels_as_programs_write_them():
    labels = ["b c", "None", "b c", "é"]
    lines = "".join(f"{label}\n" for label in labels)
    numbered = "".join(f'"{i + 1}","{label}"\n' for i, label in enumerate(labels))
    for text in [
        lines,
        "kind\n" + lines,
        "0\n" + lines,
        "# kind\n" + lines,
        ("kind\n" + lines).encode("utf-16"),
        '"","x"\n' + numbered,
        '"x"\n' + numbered.replace(",", " "),
        ",0\n" + numbered.replace('"', ""),
    ]:
        assert read_back(text) == labels
    assert read_back("0\n1\n0\n2\n") == read_back("y\n0.0\n1.0\n0.0\n2e0\n") == [0, 1, 0, 2]
    assert read_back("0\n0.5\n01\n0.0\n2\n", kind="targets") == [0.5, 1, 0, 2]
    assert read_back("a,kind\n1,kind\n1,b\n1,b\n1,b\n", source="y.csv:kind") == ["kind", "b", "b", "b"]
    assert "PATH:NAME" in text_refusal("id,kind\n1,a\n2,a\n3,b\n4,b\n")


@pytest.mark.usefixtures("four_rows")
def test_a_heading_makes_up_for_no_missing_label():
    for text in ["label\na\nb\nc\n", "label\na\n\nb\nc\n", "0\n5\n6\n7\n", "# note\nlabel\na\nb\nc\n"]:
        assert "--header no" in text_refusal(text)
    assert read_back("a\nb\nc\nd\n", "--header no") == list("abcd")
    assert "--header yes" in text_refusal("0\n1\n0\n0\n1\n")
    assert read_back("0\n1\n0\n0\n1\n", "--header yes") == [1, 0, 0, 1]


@pytest.mark.usefixtures("four_rows")
def test_codes_stay_apart():
    assert read_back("code\n01\n1\n001\n12\n") == ["01", "1", "001", "12"]
    assert read_back('code\n"7.1"\n"7.10"\n"7"\n"7.1"\n') == ["7.1", "7.10", "7", "7.1"]
    Path("z.csv").write_text("code\n1\n12\n")
    assert read_back("code\n01\n02\n", source="y.csv z.csv") == ["01", "02", "1", "12"]
    assert "round" in text_refusal(f"y\n1.0\n2\n{2**53}\n{2**53 + 1}\n")


@pytest.mark.usefixtures("four_rows")
def test_missing_labels_are_no_class():
    for gap in ["NA", "nan", "#N/A", "<NA>", '""']:
        assert "line 4" in text_refusal(f"y\na\nb\n{gap}\nb\n")
    for gap in ["NA", "None", "?", "nan"]:
        assert "missing" in text_refusal(f"y\n1\n2\n{gap}\n2\n")
    assert read_back('y\n"NA"\nNa\n-\nNone\n') == ["NA", "Na", "-", "None"]


@pytest.mark.usefixtures("four_rows")
def test_labels_are_never_garbled():
    labels = ["Crohn\N{RIGHT SINGLE QUOTATION MARK}s", "10 €", "a", "a"]
    stored = "\n".join(["label", *labels]).encode("cp1252")
    assert "iconv -f WINDOWS-1252 -t UTF-8" in text_refusal(stored)
    assert read_back(stored.decode("cp1252")) == labels
    assert "quote" in text_refusal('y\na\n"b\na\nb\n')
    assert "quote" in text_refusal('y\na\n"b\nc"\na\nb\n')


def test_no_file_is_lost():
    search()
    write_rows("y.h5", [0] * 6, "y")
    Path("labels.txt").write_text("y.h5:y\n")
    Path("other").write_text("mine")
    command = "predict out.h5 --labels @labels.txt"
    assert "--overwrite" in error_of(f"{command} -o other")
    for path in ["out.h5", "y.h5", "labels.txt", "train.h5", "query.h5"]:
        assert "is an input" in error_of(f"{command} -o {path} --overwrite")
    os.remove("train.h5")
    knn(f"{command} -o other --overwrite")
    assert read_rows("other", "predictions").tolist() == [0, 0]


def test_under_a_launcher():
    search()
    assert predict("targets", [1, 2, 3, 6, 1, 0], ranks=3)["predictions"].tolist() == [3, 3]
    assert "NaN" in refusal("targets", [np.nan] * 6, ranks=3)
