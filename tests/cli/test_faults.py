"""Each fault ends every rank with one message, and keeps the last checkpoint and any earlier result."""

import ctypes
import errno
import fcntl
import os
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from program import assert_nearest, error_of, folder_content, knn, write_rows
from stopping import QUESTION, SLOWLY, is_running, paused, resume, started, stop, work_files

REPLACING = f"{QUESTION} {SLOWLY} --overwrite"
EARLIER = b"an earlier result"


@pytest.fixture(autouse=True)
def earlier_result(in_empty_folder):
    Path("out.h5").write_bytes(EARLIER)


def assert_nothing_lost(tables, question=QUESTION):
    assert Path("out.h5").read_bytes() == EARLIER
    assert work_files() == ["out.h5.checkpoint", "out.h5.partial"]
    assert resume(f"{question} --backend cpu --overwrite")["resumed"] > 0
    assert_nearest("out.h5", *tables, 5)


@pytest.mark.parametrize("cause", [errno.ENOSPC, errno.EDQUOT])
def test_no_room_is_found_before_the_search(tables, cause):
    before = folder_content()
    with started(REPLACING, f"fallocate .partial 0 fail {cause}", ranks=2) as run:
        assert "Make room on the disk or in the quota" in run.error(1)
        assert not [line for line in run.trace() if "checkpoint" in line]
    assert folder_content() == before


@pytest.mark.parametrize(
    "call,cause,ranks",
    [
        ("pwrite out.h5.partial 2", errno.ENOSPC, 2),
        ("pwrite .checkpoint.partial 1", errno.EDQUOT, 2),
        ("fsync out.h5.partial 1", errno.EDQUOT, None),
        ("fsync .checkpoint.partial 0", errno.ENOSPC, None),
        ("rename .checkpoint 0", errno.ENOSPC, None),
    ],
)
def test_the_disk_fills_in_mid_run(tables, call, cause, ranks):
    stop(REPLACING)
    with started(f"{REPLACING} --resume", f"{call} fail {cause}", ranks) as run:
        message = run.error(1)
    assert os.strerror(cause) in message and "out.h5" in message and "Make room" in message
    assert_nothing_lost(tables)


def test_a_checkpoint_exceeds_the_limit_on_file_size(tables):
    stop(REPLACING)
    with paused(f"{REPLACING} --resume") as run:
        _, hard = resource.prlimit(run.pid(0), resource.RLIMIT_FSIZE)
        resource.prlimit(run.pid(0), resource.RLIMIT_FSIZE, (4096, hard))
        assert os.strerror(errno.EFBIG) in run.error(1)
    assert_nothing_lost(tables)


def obey_permissions():
    """Root ignores them only through a capability, which a child can do without."""
    drop_from_bounding_set, override_permissions = 24, 1
    ctypes.CDLL(None).prctl(drop_from_bounding_set, override_permissions, 0, 0, 0)


@pytest.fixture
def close_folder():
    Path("closed").mkdir(0o555)
    probe = [sys.executable, "-c", "open('closed/file', 'w')"]
    if subprocess.run(probe, preexec_fn=obey_permissions, capture_output=True).returncode == 0:
        pytest.skip("this user can write anywhere, and cannot give that up")
    yield lambda: Path().chmod(0o555)
    Path().chmod(0o755)


def test_an_unwritable_folder(tables, close_folder):
    with paused(REPLACING, ranks=2, preexec_fn=obey_permissions) as run:
        close_folder()
        assert "Permission denied" in run.error(1)
    with started(f"{REPLACING} --resume", ranks=2, preexec_fn=obey_permissions) as run:
        assert "unwritable" in run.error(2)
    Path().chmod(0o755)
    assert_nothing_lost(tables)


@pytest.mark.parametrize("storage", [{}, {"compression": "gzip"}])
@pytest.mark.parametrize(
    "harm,word", [(os.remove, "vanished"), (lambda path: os.truncate(path, 1500), "truncated")]
)
def test_a_shard_vanishes_or_shrinks(tables, storage, harm, word):
    write_rows("query.0.h5", tables[1][:21], **storage)
    write_rows("query.1.h5", tables[1][21:], **storage)
    question = QUESTION.replace("query.h5", "query.0.h5 query.1.h5")
    intact = Path("query.1.h5").read_bytes()
    with paused(f"{question} {SLOWLY} --overwrite", ranks=2) as run:
        harm("query.1.h5")
        message = run.error(2)
    assert "query.1.h5" in message and word in message
    Path("query.1.h5").write_bytes(intact)
    assert_nothing_lost(tables, question)


def test_the_partial_file_vanishes(tables):
    with paused(REPLACING) as run:
        os.remove("out.h5.partial")
        assert "out.h5.partial was removed" in run.error(1)
    assert Path("out.h5").read_bytes() == EARLIER


@pytest.mark.parametrize("rank", [0, 2])
def test_a_killed_rank_takes_the_others_with_it(tables, rank):
    with paused(REPLACING, ranks=3) as run:
        pids = [run.pid(each) for each in range(3)]
        assert all(map(is_running, pids))
        os.kill(pids[rank], signal.SIGKILL)
        # Still paused, so that no rank can end by finishing its work.
        run.wait_for_ranks()
        run.end(None)
    assert not any(map(is_running, pids))
    assert_nothing_lost(tables)


@pytest.mark.parametrize("cause", [errno.ENOSYS, errno.ENOLCK])
def test_without_locks_a_second_job_takes_over_and_the_first_fails(tables, cause):
    with paused(REPLACING) as first:
        with started(REPLACING.replace("-k 5", "-k 4"), f"fcntl .partial 0 fail {cause}", ranks=2) as second:
            second.end(0)
        assert "another job" in first.error(1)
    assert work_files() == []
    assert_nearest("out.h5", *tables, 4)


def test_lists_that_were_overwritten_never_become_the_result(tables):
    with paused(REPLACING.replace("--chunk-rows 50", "")) as run:
        with open("out.h5.partial", "r+b") as partial:
            partial.write(bytes(os.path.getsize("out.h5.partial")))
        assert "does not hold the lists" in run.error(1)
    assert Path("out.h5").read_bytes() == EARLIER
    knn(f"{REPLACING} --resume")
    assert_nearest("out.h5", *tables, 5)


def test_a_second_job_on_one_output_is_refused_and_harms_nothing(tables):
    options = ("", "--resume", "--overwrite", "--resume --overwrite")
    with paused(REPLACING) as first, ThreadPoolExecutor() as pool:
        for message in pool.map(error_of, [f"{QUESTION} --backend cpu {each}" for each in options]):
            assert "Another search is writing" in message
        first.end(0)
    assert_nearest("out.h5", *tables, 5)


def test_resuming_waits_for_the_lock_of_a_rank_that_is_still_dying(tables):
    stop(REPLACING)
    with open("out.h5.partial", "r+b") as dying:
        fcntl.lockf(dying, fcntl.LOCK_EX)
        with started(f"{REPLACING} --resume", "fcntl out.h5.partial 1 pause") as run:
            run.wait_for_pause()
            dying.close()
            run.end(0)
    assert_nearest("out.h5", *tables, 5)


def test_lone_ranks_are_refused_by_one_of_them(tables):
    step = {"SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "4", "SLURM_NTASKS": "4"}
    assert "--mpi" in error_of(REPLACING, **step, SLURM_PROCID="0")
    assert knn(REPLACING, code=2, **step, SLURM_PROCID="3").stderr == ""
    assert Path("out.h5").read_bytes() == EARLIER
    # A batch script's own commands are alone by right.
    knn(REPLACING, SLURM_NTASKS="4", SLURM_PROCID="0")


@pytest.mark.parametrize("arguments", ["--help", "--version", "verify --help", "inspect train.h5"])
def test_some_commands_work_in_an_interactive_job_step(tables, arguments):
    step = {
        "SLURM_STEP_NUM_TASKS": "4",
        "SLURM_PROCID": "0",
        "PMIX_RANK": "0",
        "PMIX_NAMESPACE": "slurm.pmix.1.0",
    }
    alone = knn(arguments).stdout
    assert knn(arguments, **step).stdout == knn(arguments, ranks=2).stdout == alone != ""
