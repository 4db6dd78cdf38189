"""--train-rows and --query-rows."""

import numpy as np
import pytest
from program import BACKEND, SEARCH, all_distances, error_of, knn, read_rows, write_rows

SELF_JOIN = f"--train train.h5 -o out.h5 --backend {BACKEND} --overwrite"


def assert_selected(train, query, train_rows, query_rows, k, without_self=False):
    table = all_distances(train, query, "euclidean")
    if without_self:
        np.fill_diagonal(table, np.inf)
    table = table[query_rows, train_rows]
    nearest = np.argsort(table, axis=1, kind="stable")[:, :k]
    np.testing.assert_array_equal(read_rows("out.h5", "neighbors"), nearest + train_rows.start)
    np.testing.assert_array_equal(
        read_rows("out.h5", "distances"), np.take_along_axis(table, nearest, axis=1)
    )


@pytest.mark.parametrize("ranks", [None, 3])
def test_rows_keep_their_numbers_and_the_others_are_never_read(tables, ranks):
    train, query = (rows.copy() for rows in tables)
    train[[99, 500]] = query[[2, 20]] = np.nan
    write_rows("train.h5", train)
    write_rows("query.h5", query)
    knn(f"{SEARCH} --train-rows 100:500 --query-rows 3:20 --batch-rows 6", ranks)
    assert_selected(*tables, slice(100, 500), slice(3, 20), 5)
    assert "row 500 of" in error_of(f"{SEARCH} --overwrite --train-rows 100:501 --query-rows 3:20")


def test_a_query_is_left_out_by_its_number_in_the_whole_table(tables):
    train = tables[0]
    knn(f"{SELF_JOIN} -k 19 --train-rows 40:60 --query-rows 50:70 --batch-rows 7", ranks=2)
    assert_selected(train, train, slice(40, 60), slice(50, 70), 19, without_self=True)
    knn(f"{SELF_JOIN} -k 2 --train-rows 40:60")
    assert_selected(train, train, slice(40, 60), slice(0, 700), 2, without_self=True)


def test_k_is_checked_against_the_rows_available_to_a_query(tables):
    assert "only 19 others" in error_of(f"{SELF_JOIN} -k 20 --train-rows 40:60 --query-rows 59:70")
    knn(f"{SELF_JOIN} -k 20 --train-rows 40:60 --query-rows 60:70")
    assert_selected(tables[0], tables[0], slice(40, 60), slice(60, 70), 20)
    assert "only 20 training rows in --train-rows" in error_of(
        f"{SELF_JOIN} -k 21 --train-rows 40:60 --query-rows 0:9"
    )


def test_ranges_may_be_empty_but_not_outside_the_table(tables):
    assert "0:700" in error_of(f"{SEARCH} --train-rows 0:701")
    assert "0:23" in error_of(f"{SEARCH} --query-rows 24:24")
    assert "only 0 training rows" in error_of(f"{SEARCH} --train-rows 9:9")
    knn(f"{SEARCH} --query-rows 9:9")
    assert read_rows("out.h5", "neighbors").shape == (0, 5)
