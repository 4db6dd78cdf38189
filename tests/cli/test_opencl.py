"""The OpenCL back end from outside: its diagnoses, its paths, and jobs that mix back ends."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from program import (
    ENVIRONMENT,
    IGNORE_LEAKS,
    MPIEXEC,
    PROGRAM,
    assert_nearest,
    error_of,
    knn,
    random_rows,
    write_rows,
)

SEARCH = "--train train.h5 --query query.h5 -k 5 -o out.h5 --report report.json"
TRAIN, QUERY = random_rows(2000, 20, seed=0), random_rows(50, 20, seed=1)


@pytest.fixture(autouse=True, scope="module")
def opencl_device():
    devices = knn("devices --backend cpu").stdout
    if "--backend opencl --device" not in devices:
        (pytest.fail if os.environ.get("KNN_REQUIRE_OPENCL") == "1" else pytest.skip)(devices)


def write_inputs():
    write_rows("train.h5", TRAIN)
    write_rows("query.h5", QUERY)


def report():
    return json.loads(Path("report.json").read_text())


def test_an_empty_vendors_folder_is_diagnosed():
    Path("vendors").mkdir()
    folder = str(Path("vendors").resolve())
    text = knn("devices --backend cpu", OCL_ICD_VENDORS=folder).stdout
    assert "-1001" in text and f"{folder} has no .icd file" in text and f"looks in {folder}" in text
    assert "has no .icd file" in error_of("--backend opencl", code=1, OCL_ICD_VENDORS=folder)


def test_an_icd_file_that_names_a_missing_library_is_diagnosed():
    Path("vendors").mkdir()
    Path("vendors/gone.icd").write_text("libgone_driver.so.1\n")
    message = error_of("--backend opencl", ranks=2, code=1, OCL_ICD_VENDORS=str(Path("vendors").resolve()))
    assert "gone.icd names libgone_driver.so.1, which does not load" in message
    assert "has no .icd file" not in message


def test_program_data_and_working_folder_under_a_non_ascii_path(monkeypatch):
    folder = Path("dane wejściowe").resolve()
    folder.mkdir()
    monkeypatch.chdir(folder)
    write_inputs()
    program = shutil.copy(PROGRAM, folder)
    subprocess.run(
        [program, *shlex.split(SEARCH), "--backend", "opencl"], env=ENVIRONMENT, check=True, timeout=300
    )
    assert_nearest("out.h5", TRAIN, QUERY, 5)


def test_without_float64_the_host_re_ranks():
    write_inputs()
    knn(f"{SEARCH} --backend opencl", KNN_OPENCL_FLOAT64="0")
    assert_nearest("out.h5", TRAIN, QUERY, 5)
    assert "on the host" in report()["filter"]


def test_ranks_with_different_back_ends_share_a_job():
    write_inputs()
    rank = ["-n", "1", "env", *IGNORE_LEAKS, PROGRAM, *shlex.split(SEARCH), "--backend"]
    subprocess.run([MPIEXEC, *rank, "cpu", ":", *rank, "opencl"], env=ENVIRONMENT, check=True, timeout=300)
    assert_nearest("out.h5", TRAIN, QUERY, 5)
    assert [rank["backend"] for rank in report()["ranks"]] == ["cpu", "opencl"]


@pytest.mark.parametrize(
    ("question", "ranks", "order"),
    [
        ("--train train.h5 -k 6", 2, "2"),
        ("--train train.h5 --radius 22 --count", None, "off"),
        ("components --train train.h5 --radius 18", None, "off"),
    ],
)
def test_a_join_gives_the_bytes_of_the_cpu(question, ranks, order):
    rows = TRAIN.copy()
    rows[::3] = rows[1]
    write_rows("train.h5", rows)
    knn(f"{question} -o cpu.h5 --backend cpu")
    knn(f"{question} -o out.h5 --backend opencl", ranks, KNN_SHORTCUTS="on", KNN_TOURNAMENT=order)
    assert Path("out.h5").read_bytes() == Path("cpu.h5").read_bytes()
