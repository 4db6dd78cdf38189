"""Parquet, and Arrow's own files and streams, as pyarrow writes them."""

from pathlib import Path

import numpy as np
import pytest
from program import SANITIZED, assert_nearest, error_of, knn, peak_mebibytes, random_rows, read_rows
from sources import JOIN, ROWS, assert_reads, assert_skips, ids_command, ids_in, read_table, refusal

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

SMALL_PAGES = {"data_page_size": 64, "write_batch_size": 7, "dictionary_pagesize_limit": 40}


def write(name, columns, rows=40, **options):
    """In groups or batches of so many rows. Returns the name."""
    table = pa.table(columns)
    if name.endswith(".parquet"):
        pq.write_table(table, name, row_group_size=rows, **(options or SMALL_PAGES))
        return name
    start = pa.ipc.new_stream if name.endswith(".arrow") else pa.ipc.new_file
    with start(name, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, max_chunksize=rows)
    return name


def lists_of(rows):
    return pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])


every_format = pytest.mark.parametrize("name", ["a.parquet", "a.arrow", "a.feather"])


@every_format
def test_every_kind_of_list(name):
    narrow = {kind: lists_of(ROWS.astype(kind)) for kind in ["i1", "i2", "f2"]}
    others = {
        "plain": pa.array(ROWS.tolist(), pa.list_(pa.float32())),
        "large": pa.array(ROWS.astype(int).tolist(), pa.large_list(pa.int64())),
        "required": pa.array(ROWS.tolist(), pa.list_(pa.field("item", pa.float64(), nullable=False))),
        "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(ROWS),
    }
    write(name, {"about": [{"a": 1, "b": ["x"]}] * 90, "bits": (ROWS > 0).tolist()} | narrow | others)
    for column in narrow | others:
        assert_reads(f"{name}:{column}", ROWS)
    Path(f"moved_{name}").write_bytes(Path(name).read_bytes())
    knn(f"verify out.h5 --train moved_{name}")
    assert_reads(f"{name}:bits", ROWS > 0)
    assert_reads(f"{name}:plain --columns 2:5", ROWS[:, 2:5], ranks=3)
    assert "among: about, bits" in refusal(name) and "not numeric" in refusal(f"{name}:about")
    assert ["6", "list", "of", "float32", "plain"] in map(
        str.split, knn(f"inspect {name}").stdout.splitlines()
    )


@every_format
def test_numeric_columns(name):
    kinds = ["u1", "i2", "u4", "i8", "f4", "f8"]
    columns = {kind: (ROWS[:, i] + 9).astype(kind) for i, kind in enumerate(kinds)}
    write(
        name,
        columns | {"coded": pa.array(ROWS[:, 0]).dictionary_encode(), "day": pa.array([0] * 90, pa.date32())},
    )
    assert_reads(f"{name}:{','.join(kinds)} --threads 4", ROWS)
    assert_reads(f"{name} --columns 1:4", ROWS[:, 1:4])
    assert_reads(f"{name} --columns f8,coded", ROWS[:, [5, 0]])
    assert "--columns" in refusal(name) and "not numeric" in refusal(f"{name}:f4,day")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.parquet", {"data_page_version": "2.0", "compression": "zstd", "data_page_size": 999}),
        ("a.parquet", {"use_dictionary": False, "use_byte_stream_split": True, "compression": "none"}),
        ("a.parquet", {"use_compliant_nested_type": False, "store_schema": False, "data_page_size": 999}),
        ("a.feather", {"compression": "lz4"}),
        ("a.arrow", {"compression": "zstd"}),
    ],
)
def test_many_threads_in_long_groups(name, options):
    rows = random_rows(30_000, 7, seed=1) + np.arange(30_000, dtype="f4")[:, None] // 8
    write(name, {"e": rows.tolist()}, 11_000, **options)
    np.save("q.npy", rows[::997])
    knn(f"--train {name} --query q.npy {JOIN} --threads 5 --chunk-rows 7001")
    assert_nearest("out.h5", rows, rows[::997], 3)


@every_format
def test_nulls(name):
    lists = ROWS.astype(int).tolist()
    lists[0], lists[41], lists[42], lists[60][5], lists[89] = None, [], None, None, None
    flat = {
        "x": pa.array(ROWS[:, 0], mask=np.arange(90) == 7),
        "y": ROWS[:, 1],
        "y.mask": np.arange(90) == 77,
    }
    write(name, {"e": pa.array(lists, pa.list_(pa.int8()))} | flat)
    assert_skips(f"{name}:e", ROWS, [0, 41, 42, 60, 89])
    assert_skips(f"{name}:x,y", ROWS[:, :2], [7, 77])
    knn(f"--train {name} {JOIN} --train-rows 43:60 --query-rows 43:60")
    np.save("a.npy", ROWS)
    knn("--train a.npy -k 3 -o same.h5 --train-rows 43:60 --query-rows 43:60")
    assert np.array_equal(read_rows("out.h5", "distances"), read_rows("same.h5", "distances"))


@every_format
@pytest.mark.parametrize(
    "lengths", [{17: 5}, {17: 1}, {17: 7, 30: 5}, {17: 12, 20: 3, 21: 3}, {17: 11, 30: 0}]
)
def test_ragged_lists(name, lengths):
    write(name, {"e": [np.resize(row, lengths.get(i, 6)).tolist() for i, row in enumerate(ROWS)]})
    for options in ["--threads 1", "--threads 1 --skip-invalid", "--train-rows 0:18 --query-rows 0:18"]:
        message = refusal(f"{name} {options}")
        assert "row 17 of" in message and f"has {lengths[17]} values" in message
    knn(f"--train {name} {JOIN} --train-rows 31:90 --query-rows 31:90")


@every_format
def test_ids_of_every_kind(name):
    texts = [f"é{i % 50}" for i in range(90)]
    kinds = {"plain": pa.string(), "large": pa.large_string(), "view": pa.string_view(), "bytes": pa.binary()}
    columns = {column: pa.array(texts, kind) for column, kind in kinds.items()}
    columns["coded"] = pa.array(texts).dictionary_encode()
    numbers = np.uint64(2**64 - 90) + np.arange(90, dtype="u8")
    write(name, columns | {"number": numbers, "gap": [*texts[:66], None, *texts[67:]], "raw": [b"\xff"] * 90})
    for column in columns:
        assert ids_in(f"{name}:{column}", 90) == texts
    assert ids_in(f"{name}:number", 90) == list(map(str, numbers))
    assert "row 66 of" in error_of(ids_command(f"{name}:gap", 90))
    assert "not UTF-8" in error_of(ids_command(f"{name}:raw", 90))


@every_format
def test_a_truncated_file(name):
    whole = Path(write(name, {"e": ROWS.tolist()})).read_bytes()
    for length in [9, len(whole) // 2 + 1, len(whole) - 1]:
        Path(name).write_bytes(whole[:length])
        assert "truncated" in refusal(name)


def test_a_stream_that_was_never_closed_or_goes_on():
    whole = Path(write("a.arrow", {"e": ROWS.tolist()})).read_bytes()
    Path("a.arrow").write_bytes(whole[:-8])
    assert "stopped early" in refusal("a.arrow")
    assert_reads("a.arrow --allow-unwritten", ROWS)
    Path("a.arrow").write_bytes(whole + whole)
    assert "further streams" in refusal("a.arrow")


def test_a_page_that_fails_its_checksum():
    write(
        "a.parquet", {"e": lists_of(ROWS)}, write_page_checksum=True, compression="none", use_dictionary=False
    )
    whole = Path("a.parquet").read_bytes()
    Path("a.parquet").write_bytes(whole.replace(ROWS[50].tobytes(), ROWS[51].tobytes()))
    assert "damaged" in refusal("a.parquet")


@pytest.mark.parametrize(("suffix", "helper"), [("parquet", "_metadata"), ("arrow", "cache-1f.arrow")])
def test_a_folder_with_its_writers_helpers(suffix, helper):
    Path("d").mkdir()
    for i, part in enumerate(np.split(ROWS, [0, 50])):
        write(f"d/part-{i}.{suffix}", {"e": pa.array(part.tolist(), pa.list_(pa.float32()))})
    Path("d", helper).write_bytes(Path(f"d/part-1.{suffix}").read_bytes())
    knn("--train d -k 1 -o d/near.parquet")
    assert_reads("d", ROWS, ranks=2)


def test_a_parquet_table_is_the_csv_one_with_its_text_untouched():
    ids = ["=1+1", "007", 'a,"b"', "", "é\n"]
    write("a.parquet", {"id": ids, "e": [[0.0], [0.1], [5], [5.3], [99]]})
    knn("--train a.parquet --train-ids a.parquet:id -k 1 -o near.parquet")
    assert pq.read_table("near.parquet").to_pydict() == {
        "query": ids,
        "rank": [1] * 5,
        "neighbor": [ids[i] for i in [1, 0, 3, 2, 3]],
        "distance": [0.1, 0.1, 5.3 - 5, 5.3 - 5, 99 - 5.3],
    }
    np.save("ids.npy", np.uint64(2**63) + np.arange(5, dtype="u8"))
    for suffix in ["parquet", "csv"]:
        knn(f"components --train a.parquet --train-ids ids.npy --radius 1 --min-size 2 -o sets.{suffix}")
    components = [2**63, 2**63, 2**63 + 2, 2**63 + 2, None]
    assert pq.read_table("sets.parquet")["component"].to_pylist() == components
    assert [line[1] for line in read_table("sets.csv")[1:]] == [str(one or "") for one in components]


@pytest.mark.skipif(SANITIZED, reason="the sanitizer's own memory dominates")
@every_format
def test_one_huge_group_is_read_within_the_memory(name):
    rows = np.random.default_rng(1).random((500_000, 64), "f4")
    write(name, {"e": lists_of(rows)}, len(rows), **({"use_dictionary": False} if "parquet" in name else {}))
    np.save("q.npy", rows[:3]), write(f"small{name}", {"e": lists_of(rows[:9])})
    small, large = (
        peak_mebibytes(f"--train {one} --query q.npy {JOIN} --memory 48M") for one in [f"small{name}", name]
    )
    assert large - small < 48 < rows.nbytes / 2**20 / 2
