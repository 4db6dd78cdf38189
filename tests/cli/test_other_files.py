"""No command harms a file that it was not told to replace, or opens one up."""

import os
import stat
from pathlib import Path

import numpy as np
import pytest
from program import SEARCH, error_of, knn
from stopping import QUESTION, SLOWLY, stop


def mode_of(path):
    return stat.S_IMODE(os.stat(path).st_mode)


@pytest.mark.parametrize("text", ['{"cells": []}', '{"knn_mpi_version": ', "[1]", " "])
def test_the_report_replaces_only_a_report(tables, text):
    Path("mine.json").write_text(text)
    assert "mine.json" in error_of(f"{SEARCH} --report mine.json")


@pytest.mark.parametrize("command", ["export out.h5 --format ivecs", "predict out.h5 --labels y.npy"])
@pytest.mark.parametrize("name", ["list", "options"])
def test_what_a_search_read_is_never_replaced(tables, command, name):
    np.save("y.npy", np.arange(700))
    Path("list").write_text("train.h5\n")
    Path("options").write_text("k = 5\n")
    knn("--train @list --config options -o out.h5 --backend cpu")
    assert "is an input" in error_of(f"{command} -o {name} --overwrite")


def test_a_private_file_stays_private_and_so_do_its_work_files(tables):
    commands = {"out.h5": f"{SEARCH} --report r.json", "truth": "export out.h5 --format ivecs -o truth"}
    for path, command in commands.items():
        knn(command)
        os.chmod(path, 0o400)
    os.chmod("r.json", 0o640)
    stop(f"{QUESTION} {SLOWLY} --overwrite")
    assert mode_of("out.h5.partial") == mode_of("out.h5.checkpoint") == 0o600
    for path, command in commands.items():
        knn(f"{command} --overwrite")
        assert mode_of(path) == 0o400
    assert mode_of("r.json") == 0o640


def test_no_file_gets_the_name_of_another_format(tables):
    np.save("y.npy", np.arange(700))
    assert "Name it o.h5" in error_of(SEARCH.replace("out.h5", "o.NPY"))
    knn(SEARCH)
    assert "Name it p.h5" in error_of("predict out.h5 --labels y.npy -o p.txt")
    assert "Name it t.ivecs" in error_of("export out.h5 --format ivecs -o t.h5")
