"""benchmarks/scaling.py, on data so small that its times mean nothing."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from program import CHECKOUT, ENVIRONMENT, MPIEXEC, PROGRAM


def scaling(options, program=PROGRAM):
    command = [sys.executable, "-B", CHECKOUT / "benchmarks/scaling.py", "--program", program]
    command += ["--launcher", f"{shlex.quote(MPIEXEC)} -n {{ranks}}"]
    small = "--rows 900 --queries 30 --columns 20 -k 4 --backend cpu --repeats 1 --out out --scratch ."
    return subprocess.run(
        [*command, *shlex.split(f"{small} {options}")],
        env=ENVIRONMENT,
        capture_output=True,
        text=True,
        timeout=300,
    )


def table(title):
    section = Path("out/scaling.md").read_text().split(f"## {title}")[1].split("\n\n")[1]
    headings, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in section.splitlines())
    return [dict(zip(headings, row, strict=True)) for row in rows]


def test_every_table_is_filled_and_no_data_is_left():
    finished = scaling("--ranks 3 1")
    assert finished.returncode == 0, finished.stderr
    for title in ("Strong", "Weak"):
        rows = table(title)
        assert [f"{row['split']} {row['ranks']}" for row in rows] == [
            "train 1",
            "train 3",
            "queries 1",
            "queries 3",
        ]
        assert [row["efficiency"] for row in rows[::2]] == ["100%", "100%"]
        assert all(4 <= int(row["re-ranked a query"]) <= 900 for row in rows)
    (parts,) = table("--split train")
    assert parts["ranks"] == "3" and int(parts["by independent"]) >= 3 * 4
    assert "All 4 results of strong scaling have the same bits" in finished.stdout
    assert os.listdir() == ["out"]


def test_a_result_that_depends_on_the_rank_count_is_noticed():
    wrong = '[[ $1 == --train && $OMPI_COMM_WORLD_SIZE$PMI_SIZE == 2 ]] && set -- "$@" --metric manhattan'
    Path("wrong").write_text(f'#!/bin/bash\n{wrong}\nexec {shlex.quote(PROGRAM)} "$@"\n')
    Path("wrong").chmod(0o755)
    finished = scaling("--ranks 1 2 --suites strong --splits train", "./wrong")
    assert finished.returncode == 1 and "differ" in finished.stderr
