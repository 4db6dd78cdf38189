"""Stops and breaks searches at exact moments, through fault_shim.cpp, which KNN_TEST_SHIM names."""

import contextlib
import json
import os
import shlex
import subprocess
import tempfile
import time
from pathlib import Path
from signal import SIGUSR1

from program import BACKEND, CHECKOUT, ENVIRONMENT, knn, words

SHIM = os.environ.get("KNN_TEST_SHIM", str(CHECKOUT / "build/tests/cli/libknn_fault_shim.so"))

QUESTION = "--train train.h5 --query query.h5 -k 5 -o out.h5"
# For the `tables` fixture: five batches or more, and a checkpoint at least after each.
SLOWLY = f"--backend {BACKEND} --batch-rows 5 --chunk-rows 50 --checkpoint-seconds 0"


def wait_until(condition, process):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None or condition(), process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.002)


def is_running(pid):
    """A process keeps its files and locks until its last thread is dead, which may not be its first."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        if "\nState:\tZ" not in (status := Path(f"/proc/{pid}/status").read_text()):
            return True
        return "\nThreads:\t1\n" not in status
    return False


def preload(control, fault):
    """The variables that put the shim into a program."""
    # LD_PRELOAD is split at spaces, which the checkout's path may have.
    shim = Path(control, "shim.so")
    shim.symlink_to(Path(SHIM).resolve())
    return [
        f"LD_PRELOAD={shim}",
        f"KNN_TEST_FAULT={fault}",
        f"KNN_TEST_CONTROL={control}",
        # AddressSanitizer otherwise insists on being the first library.
        f"ASAN_OPTIONS={os.environ.get('ASAN_OPTIONS', '')}:verify_asan_link_order=0",
    ]


class Run:
    def __init__(self, process, control):
        self.process, self.control = process, control

    def pid(self, rank):
        return int((self.control / f"pid.{rank}").read_text())

    def trace(self):
        return (self.control / "trace").read_text().splitlines()

    def wait_for_pause(self):
        wait_until((self.control / "paused").exists, self.process)

    def wait_for_ranks(self):
        """After a failure, mpirun kills the ranks and exits without waiting for them to die."""
        pids = [int(text) for path in self.control.glob("pid.*") if (text := path.read_text())]
        deadline = time.monotonic() + 120
        while survivors := list(filter(is_running, pids)):
            assert time.monotonic() < deadline, f"{survivors} outlived the launcher"
            time.sleep(0.002)

    def outcome(self):
        """Standard output and error, once the launcher and every rank are gone."""
        texts = self.process.communicate(timeout=120)
        self.wait_for_ranks()
        return texts

    def end(self, code):
        """Lets it go on to its end, and returns what it wrote to standard error. None is any failure."""
        (self.control / "paused").unlink(missing_ok=True)
        stdout, stderr = self.outcome()
        assert self.process.returncode == code or (code is None and self.process.returncode), stdout + stderr
        assert "Sanitizer" not in stderr and "runtime error" not in stderr
        return stderr

    def error(self, code):
        """The one message with which it fails."""
        stderr = self.end(code)
        assert stderr.count("knn_mpi: error: ") == 1 and "MPI_ABORT" not in stderr, stderr
        return stderr.split("knn_mpi: error: ")[1].splitlines()[0]


@contextlib.contextmanager
def started(arguments, fault="", ranks=None, **popen):
    with tempfile.TemporaryDirectory() as control:
        *launcher, program = words("", ranks)
        with subprocess.Popen(
            [*launcher, "env", *preload(control, fault), program, *shlex.split(arguments)],
            env=ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            **popen,
        ) as process:
            try:
                yield Run(process, Path(control))
            finally:
                Path(control, "paused").unlink(missing_ok=True)
                process.terminate()


@contextlib.contextmanager
def paused(arguments, ranks=None, **popen):
    """A search that has just made its second checkpoint."""
    with started(arguments, "rename .checkpoint 1 pause", ranks, **popen) as run:
        run.wait_for_pause()
        yield run


def stop(arguments=f"{QUESTION} {SLOWLY}", checkpoints=2, ranks=None):
    with started(arguments, f"rename .checkpoint {checkpoints - 1} signal {SIGUSR1:d}", ranks) as run:
        return run.end(75)


def resume(arguments=f"{QUESTION} --backend cpu", ranks=None):
    """Finishes a search, and returns its report's pairs."""
    knn(f"{arguments} --resume --report report.json", ranks)
    assert work_files() == []
    return json.loads(Path("report.json").read_text())["pairs"]


def work_files():
    return sorted(path.name for path in Path().glob("out.h5.*"))
