"""Arrays in, arrays out."""

from concurrent.futures import ThreadPoolExecutor

import knn_mpi
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from reference import BACKEND, assert_nearest, distances_between, whole

FORMS = {
    "lists": np.ndarray.tolist,
    "columns first": np.asfortranarray,
    "backwards": lambda rows: rows[::-1, ::-1].copy()[::-1, ::-1],
    "big-endian": lambda rows: rows.astype(">i4"),
    "misaligned": lambda rows: np.frombuffer(b"." + rows.tobytes(), rows.dtype, offset=1).reshape(rows.shape),
    "float16": lambda rows: rows.astype(np.float16),
    "uint64": lambda rows: rows.astype(np.uint64),
    "masked": np.ma.array,
    "coo": scipy.sparse.coo_matrix,
    "frame": lambda rows: pd.DataFrame(rows).astype({0: "Int64", 1: "int8"}),
}


def index_of(train, *arguments, **options):
    return knn_mpi.Index(train, *arguments, backend=BACKEND, **options)


@pytest.mark.parametrize("form", FORMS)
def test_rows_of_any_form_give_the_same_answer(form):
    train, queries = whole(200, 20), whole(9, 20, 1)
    found = knn_mpi.search(FORMS[form](train), FORMS[form](queries), k=4, backend=BACKEND)
    assert_nearest(found, distances_between(train, queries), 4)


@pytest.mark.parametrize("columns", [2, 30])
def test_an_index_keeps_its_own_rows_and_grows(columns):
    train = whole(900, columns)
    given = train[:600].copy()
    index = index_of(given)
    given[:] = 0
    assert_nearest(index.search(k=3), distances_between(train[:600]), 3)
    index.add(train[600:].astype(np.int16))
    assert (len(index), index.columns) == (900, columns)
    with ThreadPoolExecutor(3) as pool:
        for k, found in enumerate(pool.map(lambda k: index.search(train[:k], k), range(1, 12)), 1):
            assert_nearest(found, distances_between(train, train[:k]), k)


def test_slices_are_read_within_the_budget():
    train, queries, sizes = whole(300_000, 24, top=100), whole(2, 24, 1, top=100), []

    class Source:
        shape, dtype = train.shape, train.dtype

        def __getitem__(self, rows):
            sizes.append(train[rows].nbytes)
            return train[rows]

    assert_nearest(index_of(Source(), memory="12M").search(queries, 3), distances_between(train, queries), 3)
    assert max(sizes) < 12 << 20


def test_what_a_source_raises_reaches_the_caller():
    class Source:
        shape, dtype = (50, 2), np.dtype("f4")

        def __getitem__(self, rows):
            if rows.stop > 1:
                raise PermissionError("no longer yours")
            return whole(1, 2)

    with pytest.raises(PermissionError, match="no longer yours"):
        knn_mpi.search(Source(), k=1, backend=BACKEND)


@pytest.mark.parametrize("names", [np.arange(4), np.array([-7, 2**40, 3, 0]), np.array(list("wxyz"))])
@pytest.mark.parametrize("group", ["same", "other"])
def test_groups_take_labels_of_any_kind(names, group):
    train, queries = whole(300, 5), whole(40, 5, 1)
    theirs, ours = names[np.arange(300) % 3], names[np.arange(40) % 4]
    table = distances_between(train, queries)
    table[(ours[:, None] == theirs) != (group == "same")] = np.inf
    index = index_of(train, groups=theirs)
    assert_nearest(index.search(queries, 6, groups=ours, group=group), table, 6)
    assert index.count(queries, 5, ours, group).tolist() == (table <= 5).sum(1).tolist()


def test_a_radius_includes_its_edge():
    train = whole(400, 3)
    index, table = index_of(train), distances_between(train)
    offsets, distances, neighbors = index.within(None, 2)
    assert np.diff(offsets).tolist() == (table <= 2).sum(1).tolist() and distances.max() == 2
    assert (table[np.arange(400).repeat(np.diff(offsets)), neighbors] == distances).all()
    assert_nearest(index.search(k=20, radius=2), np.where(table <= 2, table, np.inf), 20)
    assert index.count(None, [np.nextafter(2, 0)])[:, 0].tolist() == (table < 2).sum(1).tolist()


def test_masked_and_missing_values_are_invalid():
    train = np.ma.array(whole(30, 3))
    train[7, 1] = np.ma.masked
    table = distances_between(train.data)
    table[7], table[:, 7] = np.inf, np.inf
    for rows in [train, pd.DataFrame(train).astype("Int64")]:
        with pytest.raises(ValueError, match="row 7.*skip_invalid"):
            index_of(rows)
        assert_nearest(index_of(rows, skip_invalid=True).search(k=2), table, 2)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda index: index.search([1, 2]), ValueError, "queries must be 2-D"),
        (lambda index: index.search([[1, 2], [3]]), ValueError, "differ in length"),
        (lambda index: index.search([[1, 2, 3]], 1), ValueError, "have 3"),
        (lambda index: index.search([[1j, 2]], 1), TypeError, "complex"),
        (lambda index: index.search("rows.npy"), TypeError, "not str"),
        (lambda index: index.search(k=2.0), TypeError, "k must be an integer"),
        (lambda index: index.search(k=0), ValueError, "k"),
        (lambda index: index.search(k=10**15), ValueError, "k"),
        (lambda index: index.search(k=1, group="same"), ValueError, "group"),
        (lambda index: index.within(None, -1), ValueError, "radius"),
        (lambda index: index.count(None, [2, 1]), ValueError, "ascend"),
        (lambda index: index.add([[0, np.inf]]), ValueError, "row 0"),
        (lambda index: index.add([[0, 2**53 + 1]]), ValueError, "round"),
        (lambda _: index_of([[1]], "nearby"), ValueError, "euclidean"),
        (lambda _: index_of([[1]], memory="lots"), ValueError, "memory"),
        (lambda _: index_of([[1], [2]], groups=["a", None]), ValueError, "missing"),
    ],
)
def test_a_mistake_is_named_in_pythons_terms_and_spoils_nothing(call, error, words):
    train = whole(20, 2)
    index = index_of(train)
    with pytest.raises(error, match=words) as raised:
        call(index)
    assert "--" not in str(raised.value)
    assert_nearest(index.search(k=2), distances_between(train), 2)
