"""What netCDF, astropy, R, pandas, AnnData and MATLAB mean by their files, laid out as those tools do it."""

import pickle
from pathlib import Path

import h5py
import numpy as np
import pytest
from program import BACKEND, CHECKOUT, error_of, knn, read_rows, write_rows
from test_sources import JOIN, ROWS, STORAGE, assert_reads, refusal, set_attributes

NAMES = np.array(["oak", "żółć", "ash"] * 30, object)


@pytest.fixture
def own_rows():
    """out.h5, in which each of 90 rows finds itself, so that its prediction is its own label."""
    np.save("own.npy", np.arange(90.0)[:, None])
    knn(f"--train own.npy -k 1 --include-self -o out.h5 --backend {BACKEND}")


def labels_of(source):
    knn(f"predict out.h5 --labels {source} -o y.h5 --overwrite")
    return [
        y.decode() if isinstance(y, bytes) else y for y in read_rows("y.h5", "predictions").ravel().tolist()
    ]


def label_refusal(source):
    return error_of(f"predict out.h5 --labels {source} -o y.h5 --overwrite")


def write_netcdf(path, **variables):
    """Every variable has the dimensions time, which is unlimited, and band."""
    with h5py.File(path, "w") as file:
        dimensions = [
            file.create_dataset("time", (0,), "f4", maxshape=(None,)),
            file.create_dataset("band", (6,), "f4"),
        ]
        for dimension in dimensions:
            dimension.make_scale("This is a netCDF dimension but not a netCDF variable.")
        for name, rows in variables.items():
            stored = f"_nc4_non_coord_{name}" if name in file else name
            variable = file.create_dataset(stored, data=rows, maxshape=(None, 6))
            for axis, dimension in zip(variable.dims, dimensions, strict=True):
                axis.attach_scale(dimension)


def test_netcdf_variable_named_like_a_dimension():
    write_netcdf("a.nc", band=ROWS)
    assert_reads("a.nc", ROWS)
    assert read_rows("out.h5", "train/files")[0].endswith(b"a.nc:band")
    assert_reads("a.nc:/ --columns band", ROWS)
    assert "no dataset time" in refusal("a.nc:time")


def test_netcdf_variable_shorter_than_its_dimension():
    write_netcdf("a.nc", full=ROWS, short=ROWS[:70])
    assert_reads("a.nc:full", ROWS)
    assert "only 70 of the 90" in refusal("a.nc:short")
    assert "only 70 of the 90" in knn(f"--train a.nc:short --allow-unwritten {JOIN}").stderr


@pytest.mark.parametrize(
    ("kind", "fill"), [("f8", 9.969209968386869e36), ("i2", -32767), ("u4", 2**32 - 1), ("i8", 2 - 2**63)]
)
def test_netcdf_default_fill_in_a_variable_that_is_never_filled(kind, fill):
    rows = (ROWS + 9).astype(kind)
    rows[31, 4] = fill
    write_netcdf("a.nc", x=rows)
    assert "row 31 of" in refusal("a.nc --allow-unwritten")


def test_netcdf_valid_range_is_of_the_stored_values():
    stored = (ROWS * 4 + 40000).astype("u2")
    write_netcdf("a.nc", x=stored.view("i2"))
    limits = np.array([39964, 40036], "u2").view("i2")
    set_attributes("a.nc", "x", scale_factor=0.25, add_offset=-1e4, _Unsigned="true", valid_range=limits)
    assert_reads("a.nc", ROWS)
    with h5py.File("a.nc", "a") as file:
        file["x"][61, 5] = limits[1] + 1
    assert "row 61 of" in refusal("a.nc")


@pytest.mark.parametrize("storage", [*STORAGE, "npy"])
def test_astropy_masks(storage, own_rows):
    table = np.zeros(
        90, [("g", "f8"), ("g.mask", "?"), ("v", "i4", 2), ("v.mask", "?", 2), ("s", "S3"), ("s.mask", "?")]
    )
    table["g"], table["v"], table["s"] = ROWS[:, 0], ROWS[:, 1:3], "ash"
    table["v.mask"][17, 1] = table["s.mask"][23] = True
    if storage == "npy":
        np.save("a.npy", table)
    else:
        write_rows("a.h5", table, "t", **storage)
    path, field = ("a.npy", "a.npy:") if storage == "npy" else ("a.h5:t", "a.h5:t/")
    assert "row 23 of" in label_refusal(field + "s")
    assert "row 17 of" in label_refusal(field + "v")
    assert "row 17 of" in refusal(f"{path} --columns v,g --allow-unwritten")
    assert_reads(f"{path} --columns 0:2", ROWS[:, :2])


def test_na_of_r(own_rows):
    counts = ROWS.astype("i4")
    counts[17, 2] = -(2**31)
    write_rows("a.h5", counts)
    write_rows("a.h5", counts[:, 2], "y")
    write_rows("a.h5", counts.view([("u", "i4", 2), ("v", "i4", 4)])[:, 0], "frame")
    write_rows("a.h5", np.where(counts < -9, -128, 1).astype("i1"), "logical")
    set_attributes("a.h5", "logical", **{"storage.mode": "logical"})
    write_rows("a.h5", np.array(["a", "NA"] * 45, "S"), "text")
    for source in ["a.h5:x", "a.h5:frame --columns u,v", "a.h5:logical"]:
        assert "row 17 of" in refusal(source)
    assert "R's NA" in label_refusal("a.h5:y")
    assert labels_of("a.h5:text") == ["a", "NA"] * 45
    set_attributes("a.h5", "text", **{"as.na": 1})
    assert "row 1 of" in label_refusal("a.h5:text")
    write_rows("a.h5", counts.astype("i8"))
    assert_reads("a.h5:x", counts)


@pytest.mark.parametrize("kind", ["<i8", ">i8", "u8"])
def test_only_integers_that_would_be_rounded_are_refused(kind):
    rows = np.array([[0], [2**53], [2**53 + 2], [2**62], [2**63 - 1024]], kind)
    rows[0] = 2**64 - 2048 if kind == "u8" else -(2**63)
    np.save("a.npy", rows)
    assert_reads("a.npy", rows)
    rows[3] = 2**64 - 1 if kind == "u8" else -(2**53) - 1
    np.save("a.npy", rows)
    message = refusal("a.npy")
    assert "row 3 of" in message and f"holds {rows[3, 0]} " in message


def pickled(value):
    return np.bytes_(pickle.dumps(value, 0))


def write_pandas_table(group, kind, blocks, order, **attributes):
    """`blocks` pairs the names of some columns with their values."""
    fields = [(f"values_block_{i}", values.dtype, values.shape[1:]) for i, (_, values) in enumerate(blocks)]
    table = np.zeros(len(blocks[0][1]), [("index", "i8"), *fields])
    for (field, *_), (_, values) in zip(fields, blocks, strict=True):
        table[field] = values
    group["table"] = table
    for (field, *_), (names, _) in zip(fields, blocks, strict=True):
        group["table"].attrs[f"{field}_kind"] = pickled(names)
    group.attrs.update(pandas_type=kind, non_index_axes=pickled([(1, order)]), **attributes)


def save_labels(kind, labels):
    """Returns their source."""
    if kind == "csv":
        Path("labels.csv").write_text("\n".join(["kind", *labels]), encoding="utf-8")
        return "labels.csv:kind"
    if kind == "npy":
        np.save("labels.npy", np.array(labels))
        return "labels.npy"
    with h5py.File("labels.h5", "w") as file:
        if kind == "hdf5":
            file["y"] = np.array([label.encode() for label in labels])
        else:
            names, codes = np.unique(labels, return_inverse=True)
            file.create_group("y").attrs["encoding-type"] = "categorical"
            file["y/categories"], file["y/codes"] = np.char.encode(names, "utf-8"), codes
    return "labels.h5:y"


@pytest.mark.parametrize("kind", ["csv", "npy", "hdf5", "categorical"])
def test_unicode_forms_of_labels(kind, own_rows):
    mixed = ["cafe\u0301", "caf\u00e9", "the\u0301"] * 30
    assert labels_of(save_labels(kind, mixed)) == ["caf\u00e9", "caf\u00e9", "the\u0301"] * 30
    assert len(read_rows("y.h5", "classes")) == 2
    message = label_refusal(save_labels(kind, ["red oak"] * 89 + ["red\u00a0oak"]))
    assert "row 89 of" in message and r"'red oak' and 'red\u00a0oak'" in message


def test_unicode_forms_of_groups():
    np.save("own.npy", np.arange(4.0)[:, None])
    np.save("train.npy", np.array(["caf\u00e9", "m2", "m2", "cafe\u0301"]))
    search = (
        "--train own.npy --query own.npy --train-groups train.npy --query-groups query.npy --group same "
        f"-k 2 -o out.h5 --overwrite --backend {BACKEND}"
    )
    np.save("query.npy", np.array(["cafe\u0301", "caf\u00e9", "m2", "cafe"]))
    knn(search)
    assert read_rows("out.h5", "neighbors").tolist() == [[0, 3], [0, 3], [2, 1], [-1, -1]]
    np.save("query.npy", np.array(["m2", "m2", "m\u00b2", "m2"]))
    message = error_of(search)
    assert "row 2 of" in message and "query.npy" in message and r"'m2' and 'm\u00b2'" in message


def test_pandas_labels_in_table_format(own_rows):
    texts = np.array([[name.encode(), b"?" if i == 40 else b"nan"] for i, name in enumerate(NAMES)])
    codes = np.arange(90, dtype="i1")[:, None] % 2
    with h5py.File("a.h5", "w") as file:
        blocks = [(["table", "gap"], texts), (["kind"], codes), (["lost"], codes - 1)]
        write_pandas_table(
            file.create_group("df"), "frame_table", blocks, ["table", "gap", "kind", "lost"], nan_rep="?"
        )
        for block in ["values_block_1", "values_block_2"]:
            file["df/table"].attrs[f"{block}_meta"] = "category"
            categories = file.create_group(f"df/meta/{block}/meta")
            write_pandas_table(categories, "series_table", [(["values"], np.array([[50], [30]]))], ["values"])
        write_pandas_table(file.create_group("y"), "series_table", [(["y"], texts[:, :1])], ["y"])
    assert labels_of("a.h5:df/table") == labels_of("a.h5:y") == NAMES.tolist()
    assert labels_of("a.h5:df/kind") == [50, 30] * 45
    assert "row 40 of" in label_refusal("a.h5:df/gap")
    assert "row 0 of" in label_refusal("a.h5:df/lost")
    set_attributes("a.h5", "df", encoding="latin-1")
    assert "latin-1" in label_refusal("a.h5:df/table")


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_pandas_labels_in_fixed_format(protocol, own_rows):
    block = np.stack([NAMES] * 4).T
    block[40, 1], block[41, 2], block[42, 3] = None, np.nan, 7

    def write(stored):
        with h5py.File("a.h5", "w") as file:
            file.create_group("df").attrs["pandas_type"] = "frame"
            file["df/axis0"] = file["df/block0_items"] = np.array(list("abcd"), "S")
            values = file.create_dataset("df/block0_values", (1,), h5py.vlen_dtype("u1"))
            values[0] = np.frombuffer(stored, "u1")
            values.attrs["PSEUDOATOM"] = "object"

    write(pickle.dumps(block, protocol))
    assert labels_of("a.h5:df/a") == NAMES.tolist()
    assert "row 40 of" in label_refusal("a.h5:df/b")
    assert "row 41 of" in label_refusal("a.h5:df/c")
    assert "other than text" in label_refusal("a.h5:df/d")
    write(pickle.dumps(block, protocol)[:-9])
    assert "other than text" in label_refusal("a.h5:df/a")


@pytest.mark.parametrize("frame", ["fixed", "table"])
def test_text_labels_that_pandas_wrote(frame):
    Path("frames.h5").symlink_to(CHECKOUT / "tests/fixtures/pandas_frames.h5")
    knn(f"--train frames.h5:{frame} --columns a -k 1 --include-self -o out.h5 --backend {BACKEND}")
    stored = read_rows("frames.h5", "table/table")
    [field] = [name for name in stored.dtype.names if stored.dtype[name].base.kind == "S"]
    assert labels_of(f"frames.h5:{frame}/name") == [name.decode() for name in stored[field].ravel()]


@pytest.mark.parametrize("frame", ["fixed", "table"])
def test_pandas_headings_of_several_levels(frame):
    with h5py.File("a.h5", "w") as file:
        order = [("nose", 0), ("nose", 1), ("tail", 0)]
        blocks = [([order[0], order[2]], ROWS[:, [0, 2]]), ([order[1]], ROWS[:, 1:2].astype("i8"))]
        write_pandas_table(file.create_group("table"), "frame_table", blocks, order)
        fixed = file.create_group("fixed")
        fixed.attrs["pandas_type"] = "frame"
        for key, names in {
            "axis0": order,
            "block0_items": blocks[0][0],
            "block1_items": blocks[1][0],
        }.items():
            fixed.attrs[f"{key}_variety"] = "multi"
            fixed[f"{key}_level0"], fixed[f"{key}_level1"] = np.array([b"nose", b"tail"]), [0, 1]
            fixed[f"{key}_label0"] = [int(part == "tail") for part, _ in names]
            fixed[f"{key}_label1"] = [axis for _, axis in names]
        fixed["block0_values"], fixed["block1_values"] = blocks[0][1], blocks[1][1]
    assert_reads(f"a.h5:{frame}", ROWS[:, :3])
    assert_reads(f"a.h5:{frame} --columns tail.0,nose.1", ROWS[:, [2, 1]])


def test_anndata_frame():
    with h5py.File("a.h5ad", "w") as file:
        frame = file.create_group("obsm/pca")
        frame.attrs.update({"encoding-type": "dataframe", "column-order": ["PC_2", "PC_10", "n"]})
        frame["_index"], frame["PC_2"], frame["PC_10"] = np.arange(90), ROWS[:, 0], ROWS[:, 1]
        frame["n/values"], frame["n/mask"] = ROWS[:, 2].astype("i8"), np.zeros(90, bool)
        frame["n"].attrs["encoding-type"] = "nullable-integer"
    assert_reads("a.h5ad", ROWS[:, :3])
    with h5py.File("a.h5ad", "a") as file:
        file["obsm/pca/n/mask"][55] = True
    assert "row 55 of" in refusal("a.h5ad:obsm/pca")
    assert_reads("a.h5ad:obsm/pca --columns 0:1", ROWS[:, :1])


def test_matlab_labels_in_a_row(own_rows):
    write_rows("a.mat", np.arange(90.0)[:, None] % 7, "y")
    set_attributes("a.mat", "y", MATLAB_class="double")
    assert labels_of("a.mat") == [i % 7 for i in range(90)]


def test_unwritten_labels_are_refused_without_naming_an_option_of_the_search(own_rows):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("y", (90,), "i4")
        file.create_dataset("text", (90,), "S3")
    for name in ["y", "text"]:
        message = label_refusal(f"a.h5:{name}")
        assert "unwritten" in message and "--allow-unwritten" not in message


def test_bits_packed_as_int8():
    bits = np.random.default_rng(1).integers(0, 256, (90, 5), "u1")
    np.save("u.npy", bits)
    np.save("i.npy", bits.view("i1") ^ np.int8(-128))
    np.save("signs.npy", np.where(ROWS[:, :5] > 0, 1, -1).astype("i1"))
    opening = knn(f"--train i.npy --metric hamming {JOIN}", ranks=2)
    assert "5 columns (int8)" in opening.stdout + opening.stderr
    knn("verify out.h5")
    counts = np.unpackbits(bits[:, None] ^ bits, axis=2).sum(axis=2) + 99 * np.eye(90)
    np.testing.assert_array_equal(read_rows("out.h5", "distances"), np.sort(counts)[:, :3])
    for sources in ["i.npy u.npy", "u.npy --query i.npy"]:
        assert "one type" in refusal(f"{sources} --metric hamming")
    assert "signs" in refusal("signs.npy --metric hamming")
