"""Submits slurm/knn.sh to the cluster of scripts/private_slurm.sh, and never to a real one."""

import os
import re
import shlex
import subprocess
import time
from pathlib import Path

import pytest
from program import CHECKOUT, PROGRAM

SCRIPT = CHECKOUT / "slurm/knn.sh"
needs_cluster = pytest.mark.skipif(
    "KNN_PRIVATE_SLURM" not in os.environ, reason="runs only under scripts/private_slurm.sh"
)


def slurm(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8", timeout=60).stdout


def wait_until(condition, explain):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline, explain()
        time.sleep(0.05)


def queued():
    return slurm("squeue", "--noheader", "--format=%A").split()


@pytest.fixture(autouse=True)
def empty_queue():
    yield
    if waiting := queued():
        slurm("scancel", *waiting)
        # Until they are gone they hold their nodes, and the next job would be placed elsewhere.
        wait_until(lambda: not queued(), queued)


class Job:
    def __init__(self, number):
        self.number = number

    def fields(self):
        return dict(re.findall(r"(\w+)=(\S*)", slurm("scontrol", "show", "job", self.number)))

    def log(self):
        path = Path(f"slurm-{self.number}.out")
        return path.read_text(encoding="utf-8") if path.exists() else ""

    def is_over(self):
        return not slurm("squeue", "--noheader", "--jobs", self.number)

    def wait_for(self, condition):
        wait_until(lambda: condition() or self.is_over(), self.log)
        assert condition(), self.log()

    def signal_ranks_until(self, condition):
        """A rank runs before srun has heard of it, and srun drops a signal that comes in between."""
        again = time.monotonic()

        def has_arrived():
            nonlocal again
            if not condition() and time.monotonic() >= again:
                subprocess.run(["scancel", "--signal=USR1", self.number], timeout=60)
                again = time.monotonic() + 5
            return condition()

        self.wait_for(has_arrived)

    def warn_of_time_limit(self, has_arrived):
        """Once, as Slurm does."""
        slurm("scancel", "--batch", "--signal=USR1", self.number)
        self.wait_for(has_arrived)

    def finish(self, code=0, restarts=0):
        """The job's log."""
        wait_until(self.is_over, self.log)
        fields = self.fields()
        assert (fields["ExitCode"], fields["Restarts"]) == (f"{code}:0", str(restarts)), self.log()
        return self.log()


def sbatch(options, arguments, script=SCRIPT, **variables):
    command = ["sbatch", "--parsable", *options.split(), script, *shlex.split(arguments)]
    environment = os.environ | {"KNN_MPI": PROGRAM} | variables
    return subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", timeout=60)


def submit(options, arguments="", script=SCRIPT, **variables):
    submitted = sbatch(options, arguments, script, **variables)
    assert submitted.returncode == 0, submitted.stderr
    return Job(submitted.stdout.strip())


def stand_in(path, commands):
    """A program that answers the batch script's questions, and otherwise runs shell commands."""
    path = Path(path).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"""#!/bin/bash
        [[ $1 != --version ]] || exec echo "Open MPI"
        [[ $1 != --print-output ]] || exec {shlex.quote(PROGRAM)} "$@"
        {commands}
    """)
    path.chmod(0o755)
    return str(path)
