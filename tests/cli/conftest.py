import pytest

pytest.register_assert_rewrite("program", "mixes", "oracle", "sources")

from program import random_rows, write_rows  # noqa: E402


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    """Tests name their files relative to a folder of their own."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def tables():
    """train.h5 and query.h5, and the rows in them."""
    train, query = random_rows(700, 9, seed=1), random_rows(23, 9, seed=2)
    write_rows("train.h5", train)
    write_rows("query.h5", query)
    return train, query
