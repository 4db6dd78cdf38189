"""What the tests of every format ask of a source."""

import csv

import numpy as np
from oracle import Case
from program import BACKEND, assert_nearest, error_of, knn, random_rows

ROWS = random_rows(90, 6, seed=3)
JOIN = f"-k 3 -o out.h5 --overwrite --backend {BACKEND}"


def assert_reads(source, rows, ranks=None):
    knn(f"--train {source} {JOIN} --chunk-rows 17 --batch-rows 40", ranks)
    assert_nearest("out.h5", rows, rows, 3, without_self=True)
    knn("verify out.h5 --sample 7")


def refusal(source):
    return error_of(f"--train {source} {JOIN}")


def assert_skips(source, rows, missing):
    """The first of the rows is refused by its number, and all can be skipped."""
    assert f"row {missing[0]} of" in refusal(f"{source} --threads 1")
    rows = rows.astype(np.float64)
    rows[missing] = np.nan
    knn(f"--train {source} {JOIN} --skip-invalid --chunk-rows 17")
    Case(rows, k=3, skip_invalid=True).check("out.h5")


def read_table(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def ids_command(source, count):
    np.save("line.npy", np.arange(count, dtype="f4")[:, None])
    return f"components --train line.npy --radius 0.5 --train-ids {source} -o ids.csv --overwrite"


def ids_in(source, count):
    knn(ids_command(source, count))
    return [line[0] for line in read_table("ids.csv")[1:]]
