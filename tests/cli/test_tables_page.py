"""Runs the recipes of docs/tables.md as they are written there."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from manual import Page
from program import reads
from sources import read_table
from test_containers import sparse, write_sparse

PAGE = Page("tables.md")


@pytest.mark.skipif(not reads("Parquet"), reason="this build lacks Arrow")
def test_near_duplicates():
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    rows = np.random.default_rng(1).standard_normal((50, 32))
    rows[[20, 31]] = rows[[3, 40]] * 2 + 0.01
    Path("corpus").mkdir()
    for i, part in enumerate(np.split(np.arange(50), 2)):
        table = pa.table({"url": [f"u{row}" for row in part], "embedding": rows[part].tolist()})
        pq.write_table(table, f"corpus/train-0000{i}-of-00002.parquet")
    PAGE.run_commands("Near-duplicates in Parquet shards")
    table = pq.read_table("duplicates.parquet").to_pylist()
    found = {line["row"]: line["component"] for line in table if line["row"] != line["component"]}
    assert len(table) == 50 and found == {"u20": "u3", "u40": "u31"}


@pytest.mark.skipif(not reads("FITS"), reason="this build lacks cfitsio")
def test_a_cross_match():
    tables = pytest.importorskip("astropy.table")
    tables.Table({"source_id": 2**62 + np.arange(3), "ra": [10, 0.0001, 50], "dec": [5.0, 0, 50]}).write(
        "gaia.fits"
    )
    declinations = tables.MaskedColumn([0, 5, 50.1], mask=[0, 1, 0])
    tables.Table({"Name": ["X1", "X2", "X3"], "RAJ2000": [359.9999, 10, 50], "DEJ2000": declinations}).write(
        "xray.fits"
    )
    PAGE.run_commands("A cross-match of FITS catalogues")
    (_, (*match, degrees)) = read_table("matches.csv")
    assert match == ["X1", "1", str(2**62 + 1)] and float(degrees) == pytest.approx(0.0002)


def test_label_transfer():
    random = np.random.default_rng(1)
    for path, kinds in [("atlas.h5ad", np.arange(60) % 2), ("sample.h5ad", np.array([1, 0, 1]))]:
        counts = random.poisson(np.where(np.arange(20) % 2 == kinds[:, None], 9, 0.1))
        write_sparse(path, sparse.csr_matrix(counts), compression="gzip")
        with h5py.File(path, "a") as file:
            file["obs/_index"] = [f"cell{i}" for i in range(len(kinds))]
            file["obs/cell_type/codes"], file["obs/cell_type/categories"] = kinds, ["B cell", "T cell"]
            file["obs/cell_type"].attrs["encoding-type"] = "categorical"
    PAGE.run_commands("Label transfer between AnnData files")
    assert read_table("types.csv")[1:] == [
        ["cell0", "T cell", "1.0"],
        ["cell1", "B cell", "1.0"],
        ["cell2", "T cell", "1.0"],
    ]
