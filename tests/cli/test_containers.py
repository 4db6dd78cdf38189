"""safetensors, .npz, sparse matrices, and text that is compressed or describes itself."""

import gzip
import json
import struct
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from program import assert_nearest, error_of, knn, random_rows, reads, write_rows
from sources import JOIN, ROWS, assert_reads, ids_in, refusal

sparse = pytest.importorskip("scipy.sparse")
needs_libzip = pytest.mark.skipif(not reads(".npz"), reason="this build lacks libzip")
THIN = ROWS * (random_rows(90, 6, seed=4) > 2)


def write_tensors(path, **tensors):
    """Each is its type's name and an array of its bytes."""
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, (kind, values) in tensors.items():
        ends = [len(data), len(data) + values.nbytes]
        header[name] = {"dtype": kind, "shape": values.shape, "data_offsets": ends}
        data += values.tobytes()
    text = json.dumps(header).encode()
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + data)


def test_safetensors():
    halves = (ROWS.view("u4") >> 16).astype("u2")
    ids = 2**63 + np.arange(90, dtype="u8")
    write_tensors("a.safetensors", ids=("U64", ids), brain=("BF16", halves))
    assert_reads("a.safetensors", ROWS)
    assert_reads("a.safetensors --transposed", ROWS.T)
    assert ids_in("a.safetensors:ids", 90) == list(map(str, ids))
    write_tensors("b.safetensors", x=("I8", ROWS.astype("i1")), y=("F8_E4M3", ROWS.astype("i1")))
    assert_reads("b.safetensors:x", ROWS)
    assert "no default" in refusal("b.safetensors") and "8-bit float" in refusal("b.safetensors:y")


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-1],
        lambda data: data + b"\0",
        lambda data: data[:20],
        lambda data: struct.pack("<Q", 2**60) + data[8:],
        lambda data: data.replace(b"[90, 6]", b"[91, 6]"),
        lambda data: data.replace(b"[90, 6]", b"[-9, 6]"),
        lambda data: data.replace(b'"F32"', b"12345"),
    ],
)
def test_damaged_safetensors(damage):
    write_tensors("a.safetensors", x=("F32", ROWS))
    Path("a.safetensors").write_bytes(damage(Path("a.safetensors").read_bytes()))
    assert "truncated or damaged" in refusal("a.safetensors")


@needs_libzip
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(save):
    names = np.array([f"é{i}" for i in range(90)])
    save("a.npz", x=np.asfortranarray(ROWS), names=names, notes=np.array([{}], object), count=90)
    assert_reads("a.npz", ROWS)
    assert ids_in("a.npz:names", 90) == names.tolist()
    assert "pickled" in refusal("a.npz:notes")
    save("b.npz", train=ROWS, test=ROWS[:7], table=np.rec.fromarrays(ROWS.T[:3], names="u,v,w"))
    assert_reads("b.npz:table/w,u", ROWS[:, [2, 0]], ranks=2)
    knn(f"--train b.npz --query b.npz {JOIN}")
    assert_nearest("out.h5", ROWS, ROWS[:7], 3)


@needs_libzip
@pytest.mark.parametrize("order", "CF")
def test_a_long_compressed_array_in_any_order(order):
    rows = np.random.default_rng(1).integers(0, 4, (300_000, 8)).astype("f8", order=order)
    np.savez_compressed("a.npz", x=rows)
    np.save("q.npy", rows[-3:])
    knn(f"--train a.npz --query q.npy {JOIN} --chunk-rows 50000 --split train", ranks=2)
    assert_nearest("out.h5", rows, rows[-3:], 3)


@needs_libzip
def test_a_damaged_archive():
    np.savez_compressed("a.npz", x=ROWS)
    whole = Path("a.npz").read_bytes()
    entry = whole.index(b"PK\1\2")
    for data, named in [
        (whole[:-30], "truncated"),
        (whole[: entry + 16] + b"\0\0\0\0" + whole[entry + 20 :], "checksum"),
        (whole[: entry + 24] + struct.pack("<I", 2**32 - 2) + whole[entry + 28 :], "cannot hold"),
    ]:
        Path("a.npz").write_bytes(data)
        assert named in refusal("a.npz")
    with zipfile.ZipFile("a.npz", "w") as archive, archive.open("x.npy", "w") as member:
        header = {"descr": "<f4", "fortran_order": False, "shape": (2**40, 6)}
        np.lib.format.write_array_header_1_0(member, header)
    assert "truncated" in refusal("a.npz")


def write_sparse(path, matrix, dataset="X", **storage):
    for part in ["data", "indices", "indptr"]:
        write_rows(path, getattr(matrix, part), f"{dataset}/{part}", **storage)
    with h5py.File(path, "a") as file:
        file[dataset].attrs.update({"encoding-type": f"{matrix.format}_matrix", "shape": matrix.shape})


@pytest.mark.parametrize("kind", ["csr", "csc"])
@pytest.mark.parametrize("storage", [{}, {"compression": "gzip", "chunks": (5,)}])
def test_a_sparse_matrix(kind, storage):
    rows = np.vstack([THIN, np.zeros((60, 6))]).astype("i2")
    write_sparse("a.h5ad", sparse.coo_matrix(rows).asformat(kind), **storage)
    assert_reads("a.h5ad", rows, ranks=2)
    assert_reads("a.h5ad:X --columns 2:5", rows[:, 2:5])
    assert_reads("a.h5ad:X --transposed", rows.T)
    assert f"sparse, {kind.upper()}" in knn("inspect a.h5ad").stdout


@needs_libzip
def test_a_sparse_matrix_of_scipy():
    for kind in ["csr", "csc", "coo"]:
        sparse.save_npz(f"{kind}.npz", sparse.coo_matrix(THIN).asformat(kind))
    assert_reads("csr.npz", THIN)
    assert_reads("csc.npz", THIN)
    assert "tocsr" in refusal("coo.npz")


@pytest.mark.parametrize(
    ("part", "place", "value", "named"),
    [
        ("indices", 7, 6, "index lies outside"),
        ("indices", 7, -1, "index lies outside"),
        ("indices", 1, 0, "sum_duplicates"),
        ("indptr", 40, 2, "out of order"),
        ("indptr", 90, 541, "pointer lies outside"),
        ("indptr", 0, 1, "pointer lies outside"),
        ("data", 8, np.nan, "row 1 of"),
    ],
)
def test_a_damaged_sparse_matrix(part, place, value, named):
    matrix = sparse.csr_matrix(ROWS + 20)
    getattr(matrix, part)[place] = value
    write_sparse("a.h5ad", matrix)
    assert named in refusal("a.h5ad:X")


def test_sparse_sides_must_have_the_same_genes():
    for path, genes in [("a.h5ad", "abcdef"), ("b.h5ad", "abcdfe")]:
        write_sparse(path, sparse.csr_matrix(THIN))
        with h5py.File(path, "a") as file:
            file["var/_index"] = list(genes)
            file["var"].attrs["_index"] = "_index"
    assert "another order of genes" in refusal("a.h5ad --query b.h5ad")
    knn(f"--train a.h5ad --train-columns 4:5 --query b.h5ad --query-columns 5:6 {JOIN}")


def lines_of(rows, separator=","):
    return "".join(separator.join(f"{value:.1f}" for value in row) + "\n" for row in rows)


def test_compressed_text():
    rows = random_rows(30_000, 6, seed=5)
    text = ("a,b,c,d,e,f\n" + lines_of(rows)).encode()
    Path("d").mkdir()
    Path("d/a.csv.gz").write_bytes(
        gzip.compress(text[:1001]) + gzip.compress(text[1001:]) + gzip.compress(b"")
    )
    np.save("q.npy", rows[-3:])
    for _ in range(2):
        knn(f"--train d --query q.npy {JOIN} --chunk-rows 7000 --threads 3")
        assert_nearest("out.h5", rows, rows[-3:], 3)
        Path("d/a.csv").write_bytes(text)  # The same rows, and not more.
    whole = gzip.compress(text)
    for data in [whole[:-3], whole[:5000], whole[:-6] + b"?" + whole[-5:], whole + b"more"]:
        Path("a.csv.gz").write_bytes(data)
        assert "Copy or write it again" in refusal("a.csv.gz")


@pytest.mark.parametrize("separator", " ,")
def test_ecsv(separator):
    delimiter = "# delimiter: ','\n" if separator == "," else ""
    top = f"# %ECSV 1.0\n# ---\n{delimiter}# datatype:\n# - {{name: name}}\nname{separator}1\n"
    cells = ['""' if i == 4 else value for i, value in enumerate(ROWS[:, 0])]
    Path("a.ecsv").write_text(top + "".join(f'"M {i}"{separator}{cell}\n' for i, cell in enumerate(cells)))
    assert ids_in("a.ecsv:name", 90)[:2] == ["M 0", "M 1"]
    assert "line" in refusal("a.ecsv:1")
    knn(f"--train a.ecsv:1 {JOIN} --skip-invalid")
    with h5py.File("out.h5") as result:
        assert result.attrs["skipped_rows"] == 1


def test_a_catalogue_of_sextractor():
    top = "#   1 NUMBER   Running number\n#   2 FLUX_APER  Flux [count]\n#   5 X_IMAGE  x\n#   6 VIGNET\n"
    Path("a.cat").write_text(top + lines_of(np.c_[1:91, ROWS], "   "))
    assert_reads("a.cat:X_IMAGE,FLUX_APER_2,VIGNET_1", ROWS[:, [3, 2, 5]])
    assert "NUMBER" in refusal("a.cat")


def test_word_vectors():
    words = "".join(f"w{i} {line}\n" for i, line in enumerate(lines_of(ROWS, " ").splitlines()))
    Path("a.vec.gz").write_bytes(gzip.compress(f"90 6\n{words}".encode()))
    assert_reads("a.vec.gz", ROWS)
    assert ids_in("a.vec.gz:0", 90)[-1] == "w89"


def test_inspect_lists_the_columns_of_a_text_table():
    Path("a.csv").write_text("name,x,y\nu,1.5,\nv,2.5,3.5\n")
    lines = [line.split() for line in knn("inspect a.csv").stdout.splitlines()]
    assert lines[2:] == [["1", "text", "name"], ["1", "number", "x"], ["1", "number", "y"]]
    shown = knn("inspect a.csv:x,y")
    assert "2 rows x 2 columns" in shown.stdout and "--skip-invalid" in shown.stderr
    Path("b.csv").write_text("x,y\n1.5,2.5\n2.5\n")
    assert "line 3" in error_of("inspect b.csv")


def test_zarr_is_left_to_the_python_package():
    Path("a.zarr").mkdir()
    Path("a.zarr/zarr.json").write_text("{}")
    assert "Python package" in error_of("inspect a.zarr")
