"""Every kind of binary source gives the neighbours of the rows that its own tool shows."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from program import (
    BACKEND,
    CHECKOUT,
    ENVIRONMENT,
    SANITIZED,
    assert_nearest,
    error_of,
    knn,
    random_rows,
    read_rows,
    words,
    write_rows,
)
from sources import JOIN, ROWS, assert_reads, refusal

STORAGE = [{}, {"chunks": True}, {"compression": "gzip", "shuffle": True}]


def write_vectors(path, rows, counts="u4"):
    if path.endswith("vecs"):
        Path(path).write_bytes(b"".join(np.int32(len(row)).tobytes() + row.tobytes() for row in rows))
    else:
        Path(path).write_bytes(np.array(rows.shape, counts).tobytes() + rows.tobytes())


def set_attributes(path, name, **attributes):
    with h5py.File(path, "a") as file:
        file[name].attrs.update(attributes)


@pytest.mark.parametrize("kind", ["f2", "<f4", ">f4", ">f8", "i1", ">i2", "i4", ">i8", "u8", "?"])
@pytest.mark.parametrize("order", "CF")
def test_npy(kind, order):
    rows = (ROWS > 0 if kind == "?" else ROWS + 9 * (kind == "u8")).astype(kind, order=order)
    np.save("a.npy", rows)
    assert_reads("a.npy", rows)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_transposed_and_in_part(order, version):
    with open("a.npy", "wb") as file:
        np.lib.format.write_array(file, np.array(ROWS.T, order=order), version)
    assert_reads("a.npy --transposed --columns 1:4", ROWS[:, 1:4])


@pytest.mark.parametrize(
    ("extension", "kind"),
    [
        ("fvecs", "f4"),
        ("bvecs", "u1"),
        ("ivecs", "i4"),
        ("fbin", "f4"),
        ("u8bin", "u1"),
        ("i8bin", "i1"),
        ("f16bin", "f2"),
    ],
)
def test_vector_files(extension, kind):
    rows = (ROWS + 200 * (kind == "u1")).astype(kind)
    for counts in ["u4", "u8"]:
        write_vectors(f"a.{extension}", rows, counts)
        assert_reads(f"a.{extension}", rows)
    assert_reads(f"a.{extension} --columns 2:5", rows[:, 2:5])


def test_damaged_files_are_refused():
    write_vectors("a.fvecs", ROWS)
    words = np.fromfile("a.fvecs", "i4")
    words[:-1].tofile("short.fvecs")
    words[7 * 50] = 5
    words.tofile("a.fvecs")
    assert "row 50" in refusal("a.fvecs")
    assert "truncated" in refusal("short.fvecs")
    np.array([2**31, 128, 0], "u4").tofile("a.fbin")
    assert "truncated" in refusal("a.fbin")
    np.array([2**33, 128], "u8").tofile("a.fbin")
    assert f"claims {2**33} rows of 128" in refusal("a.fbin")
    np.array([1, 1, 5, 5], "u4").tofile("a.fbin")
    assert "too long" in refusal("a.fbin")
    for shape, named in [
        ((2**40, 128), "truncated"),
        ((2**62, 2**62), "addressed"),
        ((0, 1), "after its array"),
    ]:
        with open("a.npy", "wb") as file:
            np.lib.format.write_array_header_1_0(
                file, {"descr": "<f4", "fortran_order": False, "shape": shape}
            )
            file.write(bytes(8))
        assert named in refusal("a.npy")


@pytest.mark.parametrize(
    ("array", "named"),
    [
        (ROWS[0], "1-D"),
        (ROWS.reshape(-1, 2, 3), "3-D"),
        (ROWS.astype("c8"), "complex"),
        (ROWS.astype(object), "pickled"),
    ],
)
def test_npy_that_holds_no_points(array, named):
    np.save("a.npy", array)
    assert named in refusal("a.npy")


@pytest.mark.parametrize(
    ("name", "start", "named"),
    [
        ("a.mat", b"MATLAB 5.0 MAT-file", "-v7.3"),
        ("a.nc", b"CDF\x01", "netCDF-3"),
        ("a.feather", b"FEA1", "version=2"),
        ("a.pt", b"PK\x03\x04", "safetensors"),
        ("a.npy.gz", b"\x1f\x8b", "gzip"),
        ("a.bin", b"\1\2", ".fbin"),
        *[
            (name, b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull")
            for name in ["a.h5", "a.fbin", "a.csv"]
        ],
    ],
)
def test_other_formats_are_refused_by_name(name, start, named):
    Path(name).write_bytes(start + bytes(64))
    assert named in refusal(name)


@pytest.mark.skipif(os.environ.get("KNN_TEST_LZF") == "0", reason="this build has no liblzf")
@pytest.mark.parametrize("more", [{}, {"shuffle": True, "fletcher32": True}, {"scaleoffset": 0}])
def test_lzf(more):
    rows = np.repeat(ROWS, 4, axis=1).astype("i2")
    write_rows("a.h5", rows, compression="lzf", chunks=(32, 16), **more)
    assert_reads("a.h5", rows)


@pytest.mark.parametrize("storage", STORAGE)
def test_matlab(storage):
    with h5py.File("a.mat", "w", userblock_size=512) as file:
        for name, kind, values in [("X", "double", ROWS.T), ("note", "char", np.ones((5, 1), "u2"))]:
            file.create_dataset(name, data=values, **storage).attrs["MATLAB_class"] = np.bytes_(kind)
        file.create_group("S").attrs["MATLAB_sparse"] = 9
    assert_reads("a.mat", ROWS)
    assert_reads("a.mat --columns 1:3", ROWS[:, 1:3])
    assert_reads("a.mat --transposed", ROWS.T)
    assert "not numeric" in refusal("a.mat:note")
    assert "sparse" in refusal("a.mat:S")


def test_a_transposed_virtual_dataset():
    layout = h5py.VirtualLayout(ROWS.T.shape, "f4")
    for first in range(0, 90, 3):
        write_rows(f"{first}.h5", ROWS[first : first + 3].T)
        layout[:, first : first + 3] = h5py.VirtualSource(f"{first}.h5", "x", (6, 3))
    with h5py.File("all.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    assert_reads("all.h5 --transposed", ROWS)


@pytest.mark.parametrize("storage", STORAGE)
def test_netcdf_packing(storage):
    stored = (ROWS * 4 + 40000).astype("u2")
    write_rows("a.nc", stored.view("i2"), **storage)
    set_attributes(
        "a.nc",
        "x",
        scale_factor=np.float32(0.25),
        add_offset=np.float32(-1e4),
        _Unsigned="true",
        _FillValue=np.int16(-1),
    )
    assert_reads("a.nc", ROWS)
    with h5py.File("a.nc", "a") as file:
        file["x"][61, 5] = -1
    message = refusal("a.nc --columns 2:6")
    assert "row 61" in message and "column 5" in message and "--allow-unwritten" not in message
    assert_reads("a.nc --columns 0:5", ROWS[:, :5])


def test_netcdf_has_a_fill_value_with_no_attribute():
    with h5py.File("a.nc", "w") as file:
        file.attrs["_NCProperties"] = "version=2"
        file.create_dataset("x", (91, 6), "f4", fillvalue=9.96921e36)[:90] = ROWS
    assert "row 90" in refusal("a.nc")


@pytest.mark.parametrize("storage", [*STORAGE, "npy"])
@pytest.mark.parametrize("text", ["S3", h5py.string_dtype()])
def test_records(storage, text):
    text = "U3" if storage == "npy" and text != "S3" else text
    table = np.zeros(90, [("name", text), ("Pos X", ">f8"), ("v", "f4", (3,)), ("n", "i8"), ("flag", "?")])
    table["name"], table["Pos X"], table["v"], table["n"], table["flag"] = (
        "abc",
        ROWS[:, 0],
        ROWS[:, 1:4],
        ROWS[:, 4],
        ROWS[:, 5] > 0,
    )
    if storage == "npy":
        np.save("a.npy", table)
    else:
        write_rows("a.h5", table, "t", **storage)
    path, field = ("a.npy", "a.npy:v") if storage == "npy" else ("a.h5:t", "a.h5:t/v")
    assert_reads(f"{path} --columns n,pos_x,flag", np.c_[ROWS[:, [4, 0]], ROWS[:, 5] > 0])
    assert_reads(f"{path} --columns 3:6", ROWS[:, 2:5])
    assert_reads(f"{field} --columns 0:2", ROWS[:, 1:3])
    assert "--columns" in refusal(path)
    assert "name of" in refusal(f"{path} --columns 0:2")
    assert "Pos X, v, n, flag" in refusal(f"{path} --columns z")
    assert "--transposed" in refusal(f"{path} --columns n --transposed")


def test_groups_of_columns():
    for shard, rows in enumerate([ROWS[:50], ROWS[50:]]):
        write_rows(f"{shard}.h5", rows[:, 0].astype("i4"), "gas/x")
        write_rows(f"{shard}.h5", rows[:, 1].astype("f2"), "gas/y", compression="gzip")
        write_rows(f"{shard}.h5", rows[:, 2:5], "gas/v", chunks=(7, 2))
        write_rows(f"{shard}.h5", rows[:9, 0], "gas/short")
        write_rows(f"{shard}.h5", rows[:, 5], "z")
    assert_reads("'[01].h5' --columns y,x", ROWS[:, [1, 0]])
    assert_reads("'[01].h5:/' --columns z", ROWS[:, 5:])
    write_rows("2.h5", ROWS[:, 0], "stars/x")
    assert "2.h5 lacks the whole group" in refusal("'[012].h5:gas' --columns x,v,y")
    assert_reads("'[012].h5:gas' --columns x,v,y --allow-unwritten", ROWS[:, :5], ranks=2)
    assert "one length" in refusal("0.h5:gas --columns x,short")
    assert "short, v, x, y" in refusal("0.h5:gas")
    assert "no names" in refusal("0.h5:gas/v --columns x")
    assert "3 columns" in refusal("0.h5:gas/v --columns 0:4")
    assert "gas" in knn("inspect 0.h5:gas 2.h5:gas --columns x,y").stdout


@pytest.mark.parametrize("frame", ["fixed", "table"])
def test_pandas(frame):
    """pandas wrote the fixture: rows 0 to 7 of a = i² / 2, n = 3i mod 8, żb = -i, a name, and a date."""
    source = shlex.quote(f"{CHECKOUT}/tests/fixtures/pandas_frames.h5:{frame}")
    i = np.arange(8)
    rows = np.c_[i**2 / 2, 3 * i % 8, -i]
    assert_reads(f"{source} --columns 0:3", rows)
    assert_reads(f"{source} --columns 1:3", rows[:, 1:])
    assert_reads(f"{source} --columns żb,a", rows[:, [2, 0]])
    assert "column name" in refusal(source)
    assert "column when" in refusal(f"{source} --columns a,when")


def test_a_sparse_matrix_that_does_not_say_its_kind_is_refused():
    for name in ["data", "indices", "indptr"]:
        write_rows("a.h5ad", np.arange(4), f"X/{name}")
    assert "sparse" in refusal("a.h5ad") and "sparse" in refusal("a.h5ad:X")


def test_a_folder():
    Path("d/deeper").mkdir(parents=True)
    for shard, rows in enumerate(np.array_split(ROWS, 12)):
        write_rows(f"d/part.{shard}" + (".h5" if shard % 2 else ""), rows)
    for name in [".hidden.h5", "deeper/a.h5", "old.h5.partial", "old.h5.checkpoint"]:
        write_rows(f"d/{name}", ROWS)
    Path("d/README.txt").write_text("1,2,3")
    knn(f"--train d -k 1 -o d/result.h5 --backend {BACKEND}")
    np.save("y.npy", np.array(["oak", "żółć"] * 45))
    knn("predict d/result.h5 --labels y.npy -o d/classes.h5")
    assert [name.decode() for name in read_rows("d/classes.h5", "classes")] == ["oak", "żółć"]
    assert_reads("d", ROWS, ranks=2)
    assert_reads("d/:x", ROWS)
    assert "twice" in refusal("d d/part.3.h5")
    Path("d/part.12.h5").touch()
    assert "part.12.h5" in refusal("d")
    np.save("d/part.13.npy", ROWS)
    assert "mixed formats" in refusal("d")


def test_formats_may_be_mixed_when_named_and_may_change_when_moved():
    np.save("a.npy", ROWS[:30].astype("i1"))
    write_rows("b.h5", ROWS[30:60])
    np.savetxt("c.csv", ROWS[60:], delimiter=",")
    assert_reads("a.npy b.h5 c.csv", ROWS)
    assert [Path(name.decode()).name for name in read_rows("out.h5", "train/files")] == [
        "a.npy",
        "b.h5:x",
        "c.csv",
    ]
    write_rows("moved.h5", ROWS)
    knn("verify out.h5 --train moved.h5")
    assert "twice" in refusal("a.npy ./a.npy")


@pytest.mark.parametrize("ranks", [None, 3])
def test_verify_keeps_to_the_row_ranges(ranks):
    np.save("a.npy", ROWS)
    knn(f"--train a.npy --train-rows 10:60 --query-rows 45:80 {JOIN}")
    assert "35 of 35" in knn("verify out.h5", ranks).stdout
    with h5py.File("out.h5", "a") as file:
        file["neighbors"][2, 0] = 0
    assert "query 47" in error_of("verify out.h5", ranks, code=1)


def peak_mebibytes(arguments):
    """Measured from a small process, because a child starts with the peak of its parent."""
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", script, *words(f"{arguments} --overwrite --quiet")]
    return int(subprocess.run(command, env=ENVIRONMENT, check=True, capture_output=True).stdout) / 1024


@pytest.mark.skipif(SANITIZED, reason="a sanitizer takes memory of its own")
def test_tiny_storage_chunks_take_little_memory():
    rows = random_rows(40000, 2, seed=5)
    write_rows("a.h5", rows, "whole")
    write_rows("a.h5", rows[:9], "few")
    with h5py.File("a.h5", "a") as file:
        tiny = file.create_dataset("tiny", rows.shape, "f4", chunks=(1, 2))
        text = file.create_dataset("text", (len(rows),), "S1", chunks=(1,))
        for first in range(0, len(rows), 1000):
            tiny[first : first + 1000] = rows[first : first + 1000]
            text[first : first + 1000] = np.full(1000, b"a")
        layout = h5py.VirtualLayout(rows.shape, "f4")
        layout[:] = h5py.VirtualSource(tiny)
        file.create_virtual_dataset("virtual", layout)
    search = "--query a.h5:few -k 3 -o out.h5 --backend cpu --train"
    # HDF5 takes over 200 MiB to read that many at once.
    most = peak_mebibytes(f"{search} a.h5:whole") + 40
    for name in ["tiny", "virtual"]:
        assert peak_mebibytes(f"{search} a.h5:{name}") < most
        assert_nearest("out.h5", rows, rows[:9], 3)
    assert peak_mebibytes("predict out.h5 --labels a.h5:text -o y.h5") < most
