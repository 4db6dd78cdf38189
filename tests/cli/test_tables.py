"""Tables with the user's own ids, each side's own columns, and the graph for scanpy."""

import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from program import SEARCH, error_of, knn, random_rows, read_rows, write_rows
from sources import ids_command, ids_in, read_table

LINE = np.array([[0], [1], [3], [30]], "f4")


def table_of(arguments, ranks=None):
    knn(f"{arguments} -o table.csv --overwrite", ranks)
    return [",".join(line) for line in read_table("table.csv")]


@pytest.fixture
def line():
    np.save("x.npy", LINE), np.save("ids.npy", list("abcd"))


@pytest.mark.parametrize(
    ("question", "lines"),
    [
        ("-k 1", "query,rank,neighbor,distance a,1,b,1.0 b,1,a,1.0 c,1,b,2.0 d,1,c,27.0"),
        ("-k 2 --radius 2", "query,rank,neighbor,distance a,1,b,1.0 b,1,a,1.0 b,2,c,2.0 c,1,b,2.0"),
        ("--radius 0.5", "query,rank,neighbor,distance"),
        ("--radius 3 --query-rows 2:4 --train-rows 0:2", "query,rank,neighbor,distance c,1,b,2.0 c,2,a,3.0"),
        ("-k 2 --kth-only --query-rows 1:3", "query,rank,neighbor,distance b,2,c,2.0 c,2,a,3.0"),
        ("--radius 1,2.5 --count --query-rows 1:3", "query,radius,count b,1.0,1 b,2.5,2 c,1.0,0 c,2.5,1"),
        ("components --radius 2 --min-size 2 --train-rows 1:4", "row,component b,b c,b d,"),
    ],
)
def test_every_kind_of_result(line, question, lines):
    assert table_of(f"{question} --train x.npy --train-ids ids.npy", ranks=2) == lines.split()
    assert sorted(os.listdir()) == ["ids.npy", "table.csv", "x.npy"]
    knn(f"{question} --train x.npy -o out.h5")
    assert table_of("export out.h5 --format csv --train-ids ids.npy") == lines.split()
    numbered = [one.translate(str.maketrans("abcd", "0123")) for one in lines.split()[1:]]
    assert table_of("export out.h5 --format csv")[1:] == numbered
    assert "is a result of knn_mpi" in knn("inspect out.h5").stdout


def test_distances_keep_their_bits_and_many_ids_their_rows():
    """The ids and the lines are more than are held at once."""
    rows = (
        np.random.default_rng(1).standard_normal((70_000, 2)) * 10.0 ** np.arange(-5, 5).repeat(7000)[:, None]
    )
    ids = np.char.add(np.arange(len(rows)).astype("S5"), b"x" * 250)
    np.save("x.npy", rows), np.save("ids.npy", ids)
    knn("--train x.npy -k 2 -o out.h5")
    knn("export out.h5 --format csv --train-ids ids.npy -o table.csv")
    query, _, neighbor, distance = zip(*read_table("table.csv")[1:], strict=True)
    assert list(query) == ids.astype(str).repeat(2).tolist()
    assert list(neighbor) == ids.astype(str)[read_rows("out.h5", "neighbors")].ravel().tolist()
    assert list(map(float, distance)) == read_rows("out.h5", "distances").ravel().tolist()


def test_text_stays_text():
    plain = ["007", 'a,"b"', "two\nlines", " é ", "'t Hooft", "a;=1", "", "#7"]
    formulas = ["=1+1", "+1", "-x", "@x", "\tx", " =1", "'=1"]
    np.save("ids.npy", plain + formulas)
    assert ids_in("ids.npy", 15) == plain + ["'" + one for one in formulas]
    assert '"a;=1"' in Path("ids.csv").read_text()


@pytest.mark.parametrize("ids", [["1", "-2"], ["1", "1e5"], ["7.10", "7.1"], ["True", "0"], ["1", "9" * 30]])
def test_ids_from_text_are_written_as_they_stood(ids):
    Path("names.csv").write_text("\n".join(["id", *ids]))
    assert ids_in("names.csv:id", 2) == ids


def test_bad_ids_are_refused_before_the_search(line):
    np.save("wide.npy", np.ones((4, 2), int)), np.save("real.npy", [1, 2, 3.5, 4])
    np.save("short.npy", [1, 2, 3])
    for source, named in [("wide.npy", "Name one column"), ("real.npy", "3.5"), ("short.npy", "has 3 rows")]:
        assert named in error_of(ids_command(source, 4))
    assert "X.csv or X.parquet" in error_of("--train x.npy --train-ids ids.npy -k 1 -o out.h5")


def test_a_table_replaces_nothing_unasked(line):
    Path("names.csv").write_text("id\na\nb\nc\nd\n")
    search = "--train x.npy --train-ids names.csv:id -k 1"
    assert "is an input" in error_of(f"{search} -o names.csv --overwrite")
    assert "would replace" in error_of(f"{search} -o near.csv --report near.csv")
    knn(f"{search} -o near.csv --dry-run")
    knn(f"{search} -o near.csv")
    assert "--overwrite" in error_of(f"{search} -o near.csv --resume")


def test_a_finished_search_is_not_repeated_for_its_table(line):
    work = knn("--train x.npy -k 1 -o near.csv --print-output").stdout.strip()
    knn(f"--train x.npy -k 1 -o {work}")
    assert "already the finished result" in knn("--train x.npy -k 1 -o near.csv --resume").stdout
    assert len(read_table("near.csv")) == 5 and not Path(work).exists()


def test_a_table_beside_the_shards_is_no_shard():
    Path("d").mkdir()
    np.savetxt("d/points.csv", random_rows(20, 4, seed=1) + 0.5, delimiter=",")
    for _ in range(2):
        assert "20 rows" in knn("--train d -k 1 -o d/near.csv --overwrite").stdout


def test_predictions(line):
    np.save("y.npy", ["=u", "v", "v", "v"]), np.save("z.npy", np.c_[[1, 2, 4, 8], [5, 5, 5, 5]])
    knn("--train x.npy --radius 2 -o out.h5")
    assert table_of("predict out.h5 --labels y.npy --train-ids ids.npy") == [
        "query,prediction,confidence",
        *["a,v,1.0", "b,'=u,0.5", "c,v,1.0", "d,,"],
    ]
    assert table_of("predict out.h5 --targets z.npy") == [
        "query,prediction_0,prediction_1",
        *["0,2.0,5.0", "1,2.5,5.0", "2,2.0,5.0", "3,,"],
    ]
    assert (
        table_of("predict out.h5 --labels z.npy --weights distance --query-ids ids.npy")[2]
        == f"b,1,{2 / 3},5,1.0"
    )


def test_very_many_classes_need_a_table():
    count = 1_000_000
    np.save("x.npy", np.arange(count, dtype="f4")[:, None]), np.save("y.npy", np.arange(count))
    knn("--train x.npy -k 1 -o out.h5")
    if os.statvfs(".").f_bavail * os.statvfs(".").f_frsize < 8 * count**2:
        assert "probabilities" in error_of("predict out.h5 --labels y.npy -o p.h5", code=1)
    assert table_of("predict out.h5 --labels y.npy")[-1] == f"{count - 1},{count - 2},1.0"


def test_each_side_has_its_own_columns(tables):
    train, query = tables
    search = f"{SEARCH} --columns 0:2 --query-columns 5:7"
    knn(search)
    knn("verify out.h5")
    np.save("t.npy", train[:, :2]), np.save("q.npy", query[:, 5:7])
    knn("--train t.npy --query q.npy -k 5 -o same.h5")
    assert np.array_equal(read_rows("out.h5", "neighbors"), read_rows("same.h5", "neighbors"))
    with h5py.File("out.h5") as result:
        assert result.attrs["format_version"] == 2
    assert "already" in knn(f"{SEARCH} --train-columns 0:2 --columns 5:7 --resume").stdout
    assert "exists" in error_of(f"{SEARCH} --columns 0:2 --query-columns 6:8 --resume")
    knn("--train train.h5 --train-columns 0:2 --query q.npy -k 5 -o one.h5")
    knn("verify one.h5")
    assert "--query-columns" in error_of("--train t.npy --query-columns 0:1 -k 1 -o no.h5")


def connectivities(path):
    data, indices, pointers = (
        read_rows(path, f"obsp/connectivities/{part}") for part in ["data", "indices", "indptr"]
    )
    return np.repeat(np.arange(len(pointers) - 1), np.diff(pointers)), indices, data


def test_connectivities_follow_their_definition():
    """There are more links than are sorted at once, and equal rows."""
    rows = np.random.default_rng(1).standard_normal((30_000, 3)).astype("f4")
    rows[:3], rows[10:30] = rows[0], rows[10]
    np.save("x.npy", rows)
    knn("--train x.npy -k 14 -o out.h5")
    knn("export out.h5 --format anndata -o graph.h5ad")
    distances = read_rows("out.h5", "distances")
    rho = np.where(distances > 0, distances, np.inf).min(axis=1, keepdims=True)
    gaps = np.maximum(distances - rho, 0)
    low, high = np.zeros_like(rho), np.full_like(rho, 64)
    for _ in range(50):
        sigma = (low + high) / 2
        is_over = np.exp(-gaps / sigma).sum(axis=1, keepdims=True) > np.log2(15)
        low, high = np.where(is_over, low, sigma), np.where(is_over, sigma, high)
    sigma = np.maximum(sigma, 1e-3 * distances.sum(axis=1, keepdims=True) / 15)

    sparse = pytest.importorskip("scipy.sparse")
    places = np.arange(len(rows)).repeat(14), read_rows("out.h5", "neighbors").ravel()
    held = sparse.csr_matrix((np.exp(-gaps / sigma).ravel(), places), shape=(len(rows),) * 2)
    row, column, weight = connectivities("graph.h5ad")
    assert np.all(np.diff(row * len(rows) + column) > 0) and weight.min() > 0
    ours = sparse.csr_matrix((weight, (row, column)), shape=held.shape)
    assert abs(ours - (held + held.T - held.multiply(held.T))).max() < 1e-4 and (ours != ours.T).nnz == 0


def test_cells_keep_their_names(line):
    def names(options=""):
        shown = knn(f"export out.h5 --format anndata -o graph.h5ad --overwrite {options}")
        return b" ".join(read_rows("graph.h5ad", "obs/_index")).decode(), shown.stderr

    write_rows("cells.h5ad", LINE, "obsm/X_pca")
    with h5py.File("cells.h5ad", "a") as file:
        file["obs/barcode"] = ["AA", "AC", "AG", "AT"]
        file["obs"].attrs["_index"] = "barcode"
    knn("--train cells.h5ad:obsm/X_pca -k 1 --train-rows 1:4 --query-rows 1:4 -o out.h5")
    write_rows("cells.h5ad", [0, 0, 1, 1], "obs/leiden")
    assert names() == ("AC AG AT", "")
    Path("cells.h5ad").rename("moved.h5ad")
    assert names()[0] == "1 2 3" and "--train-ids" in names()[1]
    assert names("--train moved.h5ad")[0] == "AC AG AT"
    write_rows("moved.h5ad", LINE[::-1], "obsm/X_pca")
    assert "have changed" in error_of("export out.h5 --format anndata -o other.h5ad --train moved.h5ad")
    assert names("--train-ids ids.npy")[0] == "b c d"
