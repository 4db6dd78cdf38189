"""A table that is only part of what was meant, or whose shards do not belong together, is refused."""

import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from program import assert_nearest, error_of, knn, random_rows, write_rows
from test_sources import JOIN, ROWS, assert_reads, refusal, set_attributes, write_vectors

DENSE = random_rows(6000, 64, seed=4) + 20


def is_accepted(source):
    """`inspect` warns of whatever a search would take for an omission."""
    return knn(f"inspect {source}").stderr == ""


def write_snapshot(counts, **more):
    for part, count in enumerate(counts):
        with h5py.File(f"snap_7.{part}.hdf5", "w") as file:
            header = {"NumFilesPerSnapshot": len(counts), "NumPart_ThisFile": [0, count]}
            file.create_group("Header").attrs.update(header | more)
            if count:
                file["PartType1/x"] = ROWS[sum(counts[:part]) :][:count]


def test_a_snapshot_needs_all_its_files():
    write_snapshot([40, 0, 50])
    assert_reads("'snap_7.*.hdf5:PartType1/x'", ROWS, ranks=2)
    assert "snap_7.2.hdf5" in refusal("'snap_7.[01].hdf5:PartType1/x'")
    assert "one of 3 files" in refusal("snap_7.0.hdf5")
    assert "one of 3 files" in knn("inspect snap_7.0.hdf5").stderr
    Path("list").write_text("snap_7.0.hdf5\n")
    assert_reads("@list", ROWS[:40])
    knn(f"--train @list --include-self {JOIN}")
    knn("export out.h5 --format ann-benchmarks -o ann.h5")
    set_attributes("snap_7.1.hdf5", "Header", NumPart_ThisFile=[0, 9])
    assert "snap_7.1.hdf5 lacks the whole group" in refusal("'snap_7.*.hdf5:PartType1/x'")


def test_a_snapshot_that_was_joined_into_one_file():
    write_snapshot([90], NumFilesPerSnapshot=8, NumPart_Total=[0, 90])
    assert is_accepted("snap_7.0.hdf5")


@pytest.mark.parametrize("name", ["a.npy", "fortran.npy", "records.npy", "a.fbin", "group.h5"])
def test_a_blank_tail_in_any_format(name):
    rows = DENSE[:300, :8].copy()
    rows[200:] = 0
    if name == "a.fbin":
        write_vectors(name, rows)
    elif name == "group.h5":
        write_rows(name, rows[:, :5], "u")
        write_rows(name, rows[:, 5:], "v", compression="gzip")
    elif name == "records.npy":
        np.save(name, rows.view([("u", "f4", 5), ("v", "f4", 3)])[:, 0])
    else:
        np.save(name, np.array(rows, order="C" if name == "a.npy" else "F"))
    source = f"{name} --columns u,v" if name in ["group.h5", "records.npy"] else name
    assert "ends in 100 rows" in refusal(source)
    assert_reads(f"{source} --allow-unwritten", rows)


def test_a_blank_tail_of_any_shard_is_found_on_any_rank():
    for part in range(3):
        np.save(f"{part}.npy", DENSE[:50] * (part != 1))
    assert "1.npy ends in 50 rows" in error_of(f"--train '?.npy' {JOIN}", ranks=3)
    assert "1.npy ends in 50 rows" in knn("inspect '?.npy'").stderr


def test_zeros_that_are_data():
    rng = np.random.default_rng(0)
    for seed in range(6):
        sparse = DENSE * (rng.random((len(DENSE), 1)) < 0.01)
        sparse[-40:] = 0
        np.save(f"sparse{seed}.npy", sparse)
    assert is_accepted("'sparse*.npy'")
    rows = DENSE.copy()
    rows[1000:3000] = rows[:, :9] = 0
    np.save("a.npy", rows)
    assert is_accepted("a.npy --columns 0:9")


@pytest.mark.parametrize(
    ("order", "written", "named"),
    [
        ("C", [np.s_[:2000], np.s_[4000:]], "rows 20"),
        ("C", [np.s_[2000:]], "rows "),
        ("F", [np.s_[:1000], np.s_[5000:]], "rows 1"),
        ("F", [np.s_[:, :10]], "columns 1"),
    ],
)
def test_a_part_that_no_writer_reached(order, written, named):
    table = np.lib.format.open_memmap("a.npy", "w+", "f4", DENSE.shape, fortran_order=order == "F")
    expected = np.zeros_like(DENSE)
    for part in written:
        expected[part] = DENSE[part]
    # Only the pages that hold values are written, as by writers that each seek to their own part.
    stored = expected.tobytes(order)
    with open("a.npy", "r+b") as file:
        for start in range(-table.offset, len(stored), 4096):
            page = stored[max(start, 0) : start + 4096]
            if any(page):
                os.pwrite(file.fileno(), page, table.offset + max(start, 0))
        if os.lseek(file.fileno(), 0, os.SEEK_HOLE) == os.path.getsize("a.npy"):
            pytest.skip("this file system does not tell where a file was not written")
    message = refusal("a.npy")
    assert named in message and "never written" in message and "--allow-unwritten" in message


def write_cells(path, genes, rows=ROWS, old=False):
    write_rows(path, rows, "X")
    if old:
        write_rows(path, np.array([(gene,) for gene in genes], [("index", "S3")]), "var")
    else:
        write_rows(path, np.array(list(genes), h5py.string_dtype()), "var/gene")
        set_attributes(path, "var", **{"encoding-type": "dataframe", "_index": "gene"})


def test_genes_must_be_the_same_in_every_shard():
    for name, genes in {"a": "abcdef", "turned": "abcdfe", "other": "abcdeg", "unnamed": "012345"}.items():
        write_cells(f"{name}.h5ad", genes, old=name == "turned")
    write_cells("same.h5ad", "abcdef")
    assert "another order of genes: f" in refusal("a.h5ad --query turned.h5ad")
    assert "other genes: g" in refusal("unnamed.h5ad a.h5ad same.h5ad other.h5ad")
    knn(f"--train a.h5ad unnamed.h5ad --query same.h5ad {JOIN}")
    knn(f"--train a.h5ad --query turned.h5ad --columns 0:4 {JOIN}")
    assert_nearest("out.h5", ROWS[:, :4], ROWS[:, :4], 3)


def test_headings_must_be_the_same_in_every_shard():
    for name in ["xyz", "xzy", "xyw"]:
        np.save(f"{name}.npy", ROWS[:, :3].copy().view([(letter, "f4") for letter in name])[:, 0])
        Path(f"{name}.csv").write_text(",".join(name) + "\n1,2,3\n4,5,6\n7,8,9\n1,1,1\n")
    for kind in ["npy", "csv"]:
        assert "another place" in refusal(f"xyz.{kind} --query xzy.{kind} --columns 0:2")
    assert "--columns 0:3" in refusal("xyz.csv xyw.csv")
    knn(f"--train xyz.csv xyw.csv --columns 0:3 {JOIN}")


def test_a_dense_reduction_is_no_default_beside_a_sparse_matrix():
    for name in ["data", "indices", "indptr"]:
        write_rows("a.h5ad", np.arange(4), f"X/{name}")
    write_rows("a.h5ad", ROWS, "obsm/X_umap")
    assert "X is a sparse matrix" in refusal("a.h5ad")
    assert "obsm/X_umap" in knn("inspect a.h5ad").stdout


@pytest.mark.parametrize("quoted", [True, False])
def test_a_glob_skips_the_files_of_searches(quoted):
    write_rows("run/part0.h5", ROWS[:40])
    write_rows("run/part1.h5", ROWS[40:])
    np.save("y.npy", np.arange(90))
    knn("--train run -k 1 -o run/old.h5 --report run/report.json --backend cpu")
    knn("predict run/old.h5 --labels y.npy -o run/classes.h5")
    for name in ["new.h5.partial", "new.h5.checkpoint", "new.h5.checkpoint.partial"]:
        Path("run", name).write_text("unfinished")
    assert_reads("'run/*'" if quoted else " ".join(sorted(map(str, Path("run").iterdir()))), ROWS)
    assert "90 rows x 1 column" in knn("inspect 'run/old*:distances'").stdout
