"""FITS tables and images, as astropy writes them."""

from pathlib import Path

import numpy as np
import pytest
from program import error_of, knn
from sources import ROWS, assert_reads, assert_skips, ids_command, ids_in, refusal

fits = pytest.importorskip("astropy.io.fits")
tables = pytest.importorskip("astropy.table")


def test_every_type_of_column():
    columns = {
        kind: (ROWS[:, i] + 9).astype(kind) for i, kind in enumerate(["u1", "i2", "u2", "u4", "i8", "f4"])
    }
    columns |= {"flag": ROWS[:, 0] > 0, "vector": ROWS.astype("f8"), "name": ["a b"] * 90}
    columns |= {"id": np.uint64(2**64 - 1) - np.arange(90, dtype="u8")}
    tables.Table(columns).write("a.fits")
    assert_reads("a.fits:u1,i2,u2,u4,i8,F4", ROWS, ranks=2)
    assert_reads("a.fits:vector --columns 1:4", ROWS[:, 1:4])
    assert_reads("a.fits --columns u2", ROWS[:, 2:3])
    assert_reads("a.fits:flag,u1", np.c_[columns["flag"], ROWS[:, 0]])
    assert ids_in("a.fits:id", 90) == list(map(str, columns["id"]))
    assert "not numeric" in refusal("a.fits:name,f4") and "among: u1, i2" in refusal("a.fits")
    assert ["6", "float64,", "big-endian", "vector"] in map(
        str.split, knn("inspect a.fits").stdout.splitlines()
    )


def test_columns_of_odd_sizes_do_not_shift_the_others():
    odd = [
        fits.Column("bits", "11X", array=np.ones((90, 11), bool)),
        fits.Column("ragged", "PJ()", array=[np.arange(i % 3) for i in range(90)]),
        fits.Column("complex", "M", array=np.full(90, 1j)),
    ]
    fits.BinTableHDU.from_columns([*odd, fits.Column("x", "6E", array=ROWS)]).writeto("a.fits")
    assert_reads("a.fits:x", ROWS)
    assert "not numeric" in refusal("a.fits:ragged")


def test_scaled_columns_and_their_nulls():
    stored = ROWS[:, :2].astype("i2")
    stored[[11, 50], 0] = -99
    unit = fits.BinTableHDU.from_columns(
        [fits.Column(name, "I", array=stored[:, i]) for i, name in enumerate("xy")]
    )
    unit.header.update(TSCAL1=0.25, TZERO1=100, TNULL1=-99, TSCAL2=3)
    unit.writeto("a.fits")
    assert_skips("a.fits:x,y", stored * [0.25, 3], [11, 50])


@pytest.mark.parametrize("method", ["null_value", "data_mask"])
def test_masked_columns(method):
    table = tables.Table({"x": ROWS[:, 0], "y": ROWS[:, 1].astype("i4"), "name": ["n"] * 90}, masked=True)
    table["x"].mask[70] = table["y"].mask[5] = table["name"].mask[8] = True
    table["name"].fill_value = ""
    table.write("a.fits", serialize_method=method)
    assert_skips("a.fits:y,x", ROWS[:, :2], [5, 70])
    assert "row 8 of" in error_of(ids_command("a.fits:name", 90))


def test_text_loses_its_padding():
    tables.Table({"name": ["a~~", " b~", "ccc"]}).write("a.fits")
    Path("a.fits").write_bytes(Path("a.fits").read_bytes().replace(b"~", b" "))
    assert ids_in("a.fits:name", 3) == ["a", " b", "ccc"]


@pytest.mark.parametrize("kind", ["i1", "u1", "u2", "i4", "f4"])
def test_an_image(kind):
    rows = (ROWS * 14 if kind == "i1" else ROWS + 9).astype(kind)
    fits.writeto("a [1].fits", rows)
    assert_reads("'a [1].fits'", rows)
    assert_reads("'a [1].fits' --transposed", rows.T)


def test_a_scaled_image_with_blanks():
    unit = fits.PrimaryHDU(ROWS.astype("i2"))
    unit.data[33, 2] = 77
    unit.header.update(BSCALE=0.5, BZERO=8, BLANK=77)
    unit.writeto("a.fits")
    assert_skips("a.fits", ROWS / 2, [33])


def test_choosing_among_units():
    first, second = (fits.table_to_hdu(tables.Table({"x": ROWS[:, i], "y": ROWS[:, i + 1]})) for i in [0, 2])
    second.name = "STARS"
    text = fits.TableHDU.from_columns([fits.Column("x", "E12.4", array=ROWS[:, 0])])
    fits.HDUList([fits.PrimaryHDU(ROWS), first, second, fits.CompImageHDU(ROWS), text]).writeto("a.fits")
    assert_reads("a.fits:x,y", ROWS[:, :2])
    assert_reads("a.fits:stars/x,y", ROWS[:, 2:4])
    assert_reads("a.fits:2 --columns y,x", ROWS[:, 2:4])
    assert_reads("a.fits:0", ROWS)
    assert "STARS (a table)" in refusal("a.fits")
    assert "funpack" in refusal("a.fits:3") and "ASCII table" in refusal("a.fits:4/x")


@pytest.mark.parametrize("length", [100, 2880 + 3, 2880 + 500, 2 * 2880 + 700])
def test_a_truncated_file(length):
    tables.Table({"x": ROWS}).write("a.fits")
    Path("a.fits").write_bytes(Path("a.fits").read_bytes()[:length])
    assert "truncated" in refusal("a.fits:x")
