"""The examples in the docstrings, and the Python in the manual."""

import doctest
import importlib
import re
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]


@pytest.mark.parametrize("module", ["knn_mpi", "knn_mpi._index", "knn_mpi.sklearn"])
def test_docstrings(module):
    failed, attempted = doctest.testmod(importlib.import_module(module))
    assert attempted > 0 and failed == 0


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_pages(page):
    """Blocks that need a library which the tests do not install are left out."""
    blocks = re.findall(r"```python\n(.*?)```", (CHECKOUT / page).read_text(), re.DOTALL)
    names = {}
    for block in blocks:
        if not re.search(r"^(import|from) (scanpy|umap|torch|zarr|mpi4py)", block, re.MULTILINE):
            exec(block, names)
    assert names["neighbors"].shape == names["distances"].shape
