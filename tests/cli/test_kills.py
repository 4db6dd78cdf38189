"""kill -9 at random moments. KNN_TEST_KILLS sets how many of each kind (10)."""

import contextlib
import os
import random
import signal
import time
from collections import Counter
from pathlib import Path

import h5py
import pytest
from program import BACKEND, ENVIRONMENT, knn, random_rows, write_rows
from stopping import started, wait_until, work_files

KILLS = int(os.environ.get("KNN_TEST_KILLS", "10"))
SELF_JOIN = f"--train train.h5 -k 7 --metric manhattan -o out.h5 --backend {BACKEND} --threads 1"
QUESTION = f"{SELF_JOIN} --query query.h5"
PATHS = {
    "parts": (QUESTION, "KNN_BUCKETS", ["off"]),
    "buckets": (QUESTION, "KNN_BUCKETS", ["on", "on", "spilled"]),
    "tournament": (f"{SELF_JOIN} --train-rows 0:600 --query-rows 0:600", "KNN_TOURNAMENT", ["5"]),
}


def any_plan(generator, question):
    batch_rows, chunk_rows = generator.choice([13, 40, 200]), generator.choice([150, 400, 1500])
    split = generator.choice(["train", "train", "queries"])
    options = f"--batch-rows {batch_rows} --chunk-rows {chunk_rows} --split {split}"
    return f"{question} {options} --checkpoint-seconds {generator.choice([0, 0, 0.002])} --resume"


def kill_somewhere(generator, question, variable, values):
    """Returns whether the search was still running. Moments count in file calls, to suit any machine."""
    ranks = generator.choice([None, 1, 2, 3, 4])
    ENVIRONMENT["KNN_WRITERS"] = generator.choice(["all", "all", "one"])
    ENVIRONMENT[variable] = generator.choice(values)
    calls, delay, victims = generator.randrange(1, 60), generator.uniform(0, 0.003), generator.random()
    with started(any_plan(generator, question), ranks=ranks) as run:

        def is_time():
            trace = run.control / "trace"
            return run.process.poll() is not None or (
                trace.exists() and trace.read_text().count("out.h5") >= calls
            )

        wait_until(is_time, run.process)
        time.sleep(delay)
        everyone = range(ranks or 1)
        for rank in everyone if victims < 0.5 else [int((victims - 0.5) * 2 * len(everyone))]:
            with contextlib.suppress(ProcessLookupError):
                if run.process.poll() is None:
                    os.kill(run.pid(rank), signal.SIGKILL)
        _, stderr = run.outcome()
        assert "knn_mpi: error" not in stderr and "Sanitizer" not in stderr, stderr
        return run.process.returncode != 0


@pytest.mark.parametrize(("question", "variable", "values"), PATHS.values(), ids=PATHS)
def test_every_kill_is_survived(question, variable, values, monkeypatch):
    for name in ["KNN_WRITERS", variable]:
        monkeypatch.setitem(ENVIRONMENT, name, "")
    write_rows("train.h5", random_rows(3000, 12, seed=1))
    write_rows("query.h5", random_rows(200, 12, seed=2))
    knn(question)
    out, partial = Path("out.h5"), Path("out.h5.partial")
    whole = out.read_bytes()
    out.unlink()

    generator, seen = random.Random(1), Counter()
    while seen["kills"] < KILLS:
        assert seen["results"] < 10 * KILLS, "the searches keep finishing before they can be killed"
        if kill_somewhere(generator, question, variable, values):
            seen["kills"] += 1
            seen["with a checkpoint"] += "out.h5.checkpoint" in work_files()
        if partial.exists() and h5py.is_hdf5(partial):
            assert partial.read_bytes() == whole
        # Most searches are killed several times over.
        if out.exists() or generator.random() < 0.3 or seen["kills"] == KILLS:
            assert not out.exists() or out.read_bytes() == whole
            knn(f"{question} --resume", ranks=generator.choice([None, 2, 3, 5]))
            assert out.read_bytes() == whole and work_files() == []
            out.unlink()
            seen["results"] += 1
    print(dict(seen))
    assert seen["with a checkpoint"] > 0 or KILLS < 5
