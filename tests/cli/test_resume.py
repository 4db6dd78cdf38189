"""Signals, checkpoints and --resume."""

import os
import shutil
import signal
from pathlib import Path

import h5py
import numpy as np
import pytest
from program import (
    BACKEND,
    CHECKOUT,
    ENVIRONMENT,
    SANITIZED,
    assert_nearest,
    error_of,
    folder_content,
    knn,
    read_rows,
    write_rows,
)
from stopping import QUESTION, SLOWLY, paused, resume, started, stop, work_files

BOTH = ["out.h5.checkpoint", "out.h5.partial"]
RESUME = f"{QUESTION} --backend cpu --resume"


def change_byte(path, offset):
    content = bytearray(Path(path).read_bytes())
    content[offset] ^= 1
    Path(path).write_bytes(content)


@pytest.mark.parametrize(
    "number,ranks,target,later_ranks",
    [(signal.SIGUSR1, 3, 2, None), (signal.SIGTERM, 2, 1, 3), (signal.SIGINT, None, 0, 2)],
)
def test_a_signal_to_any_one_rank_stops_all(tables, number, ranks, target, later_ranks):
    with paused(f"{QUESTION} {SLOWLY}", ranks) as run:
        os.kill(run.pid(target), number)
        stderr = run.end(75)
    assert stderr.count("knn_mpi: stopped with") == 1 and "--resume" in stderr and "error" not in stderr
    assert work_files() == BOTH and not Path("out.h5").exists()
    with pytest.raises(OSError):
        h5py.File("out.h5.partial")
    pairs = resume(ranks=later_ranks)
    assert 0 < pairs["resumed"] < pairs["total"] == 700 * 23
    assert_nearest("out.h5", *tables, 5)


def test_the_file_is_that_of_an_undisturbed_search(tables):
    knn(f"{QUESTION} --backend cpu")
    whole = Path("out.h5").read_bytes()
    Path("out.h5").unlink()
    stop()
    stop(f"{QUESTION} {SLOWLY} --resume", ranks=2)
    resume(f"{QUESTION} --backend cpu --threads 1 --batch-rows 2 --memory 8M")
    assert Path("out.h5").read_bytes() == whole


def test_the_checkpoint_changes_if_and_only_if_there_is_progress(tables):
    def signal_before_the_program_starts():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        os.kill(os.getpid(), signal.SIGTERM)

    def stop_early():
        with started(RESUME, preexec_fn=signal_before_the_program_starts) as run:
            run.end(75)
        with started(
            f"{QUESTION} {SLOWLY} --resume", f"fallocate .partial 0 signal {signal.SIGUSR1:d}"
        ) as run:
            run.end(75)

    stop_early()
    assert work_files() == []
    stop()
    before = folder_content()
    stop_early()
    assert folder_content() == before
    stop(f"{QUESTION} {SLOWLY} --resume", checkpoints=1)
    assert Path("out.h5.checkpoint").read_bytes() != before[Path("out.h5.checkpoint")]


def test_lists_are_on_disk_before_a_checkpoint_claims_them(tables):
    with started(f"{QUESTION} {SLOWLY}") as run:
        run.end(0)
        trace = run.trace()
    unsynced, renames = set(), 0
    for call, name in (line.split(" ", 1) for line in trace):
        if call == "pwrite":
            unsynced.add(name)
        elif call == "fsync":
            unsynced.discard(name)
        elif call.startswith("rename") and name.startswith("out.h5"):
            # The copy on which HDF5 works is read back at once, and removed.
            assert not {name for name in unsynced if name.startswith("out.h5")} - {"out.h5.header.partial"}
            renames += 1
    assert renames >= 5 and "pwrite out.h5.partial" in trace and "pwrite out.h5.checkpoint.partial" in trace


def test_a_short_search_makes_no_checkpoint(tables):
    with started(f"{QUESTION} --backend {BACKEND} --batch-rows 5 --resume") as run:
        run.end(0)
        assert "pwrite out.h5.partial" in run.trace()
        assert not [line for line in run.trace() if "checkpoint" in line]
    assert_nearest("out.h5", *tables, 5)


def test_another_question_is_refused(tables):
    stop()
    for arguments, change in [
        (RESUME.replace("-k 5", "-k 4"), "-k was 5 and is now 4"),
        (f"{RESUME} --metric sqeuclidean", "--metric was euclidean"),
        (f"{RESUME} --train-rows 0:699", "--train-rows was 0:700"),
        (f"{RESUME} --query-rows 1:23", "--query-rows was 0:23"),
        (f"{RESUME} --columns 0:8", "--columns was all"),
        (RESUME.replace("--query query.h5", ""), "queries have changed"),
    ]:
        assert change in error_of(arguments)
    assert "--resume" in error_of(f"{QUESTION} --backend cpu")


def test_a_self_join_is_not_a_search_for_a_copy(tables):
    question = "--train train.h5 --query-rows 0:23 -k 5 -o out.h5"
    stop(f"{question} {SLOWLY}")
    assert "--include-self" in error_of(f"{question} --resume --include-self")
    assert "--include-self" in error_of(f"{question} --resume --query train.h5")


def test_other_inputs_are_refused(tables):
    train, query = tables
    write_rows("a.h5", train[:350])
    write_rows("b.h5", train[350:])
    arguments = QUESTION.replace("train.h5", "a.h5 b.h5")
    stop(f"{arguments} {SLOWLY}")
    assert "training rows have changed" in error_of(f"{arguments} --resume".replace("a.h5 b.h5", "b.h5 a.h5"))
    changed = train[350:].copy()
    changed[123, 4] += 1
    for rows in (changed, train[350:].astype(np.float64), train[350:-1]):
        write_rows("b.h5", rows)
        assert "training rows have changed" in error_of(f"{arguments} --resume")
    write_rows("b.h5", train[350:])
    write_rows("query.h5", query[::-1])
    assert "queries have changed" in error_of(f"{arguments} --resume")


def test_staged_copies_resume_and_are_named_in_the_result(tables):
    stop()
    write_rows("stage/a_much_longer_name.h5", tables[0], compression="gzip")
    Path("train.h5").unlink()
    assert resume(QUESTION.replace("train.h5", "stage/a_much_longer_name.h5"))["resumed"] > 0
    assert_nearest("out.h5", *tables, 5)
    assert read_rows("out.h5", "train/files")[0].endswith(b"stage/a_much_longer_name.h5:x")
    knn("verify out.h5")


def test_damaged_work_files_are_refused_and_kept(tables):
    knn(f"{QUESTION} --backend cpu")
    with h5py.File("out.h5") as whole:
        first_distance = whole["distances"].id.get_offset()
    Path("out.h5").unlink()
    stop(f"{QUESTION} --backend cpu --batch-rows 5 --checkpoint-seconds 0")
    intact = folder_content()
    for damage, words in [
        (lambda: change_byte("out.h5.checkpoint", 100), "checkpoint is damaged"),
        (lambda: change_byte("out.h5.checkpoint", 9), "format version 258"),
        (lambda: os.truncate("out.h5.checkpoint", 0), "truncated"),
        (lambda: change_byte("out.h5.partial", first_distance), "out.h5.partial is damaged"),
        (lambda: os.truncate("out.h5.partial", first_distance), "out.h5.partial is truncated"),
        (lambda: os.truncate("out.h5.partial", 0), "out.h5.partial is truncated"),
        (lambda: os.remove("out.h5.partial"), "out.h5.partial is gone"),
    ]:
        damage()
        assert words in error_of(RESUME)
        assert words in knn(f"{RESUME} --overwrite").stdout
        assert_nearest("out.h5", *tables, 5)
        Path("out.h5").unlink()
        for path, content in intact.items():
            path.write_bytes(content)
    assert resume()["resumed"] == 10 * 700


def test_only_overwrite_discards_a_checkpoint(tables):
    stop()
    before = folder_content()
    assert "Resuming" in knn(f"{RESUME} --dry-run").stdout
    knn(f"{QUESTION} --backend cpu --overwrite --dry-run")
    assert "--memory" in error_of(f"{RESUME} --memory 1K")
    assert "replace the result" in error_of(f"{RESUME} --report out.h5.checkpoint")
    assert folder_content() == before
    knn(f"{QUESTION} --backend cpu --overwrite".replace("-k 5", "-k 2"))
    assert work_files() == []
    assert_nearest("out.h5", *tables, 2)


def test_an_input_is_never_taken_for_a_checkpoint(tables):
    shutil.copy("train.h5", "out.h5.checkpoint")
    assert "is an input" in error_of(f"{QUESTION} --overwrite".replace("train.h5", "out.h5.checkpoint"))


def test_a_finished_search_is_left_alone(tables):
    knn(RESUME)
    before = Path("out.h5").stat()
    assert knn(RESUME, ranks=2).stdout.count("already the finished result") == 1
    assert "already" in knn(f"{RESUME} --overwrite").stdout
    assert Path("out.h5").stat().st_mtime_ns == before.st_mtime_ns
    assert "exists" in error_of(RESUME.replace("-k 5", "-k 4"))
    knn(f"{RESUME} --overwrite".replace("-k 5", "-k 4"))
    assert_nearest("out.h5", *tables, 4)


@pytest.mark.parametrize("moment", ["fsync out.h5.partial 1", "renameat2 out.h5 0"])
def test_a_kill_around_the_last_rename_loses_nothing(tables, moment):
    stop()
    shutil.copy("train.h5", "staged.h5")
    with started(RESUME.replace("train.h5", "staged.h5"), f"{moment} signal {signal.SIGKILL:d}") as run:
        run.end(-signal.SIGKILL)
    assert "out.h5.checkpoint" in work_files()
    knn(RESUME)
    assert work_files() == []
    assert_nearest("out.h5", *tables, 5)


def restore_stopped_search(version):
    """It holds finished queries, a batch that three ranks left midway, and queries not yet begun."""
    rows = (np.arange(90 * 4).reshape(90, 4) ** 2 % 31).astype(np.float32)
    write_rows("train.h5", rows)
    for name in BOTH:
        shutil.copy(CHECKOUT / f"tests/fixtures/checkpoint_v{version}" / name, name)
    return rows, f"--train train.h5 --query-rows 0:12 -k 3 -o out.h5 --backend {BACKEND}"


@pytest.mark.parametrize("version", [1, 2])
def test_a_checkpoint_of_every_format_resumes(version):
    rows, question = restore_stopped_search(version)
    assert resume(question, ranks=2)["resumed"] == 4 * 90 + 4 * 30
    assert_nearest("out.h5", rows, rows[:12], 3, without_self=True)
    assert "already" in knn(f"{question} --resume").stdout


def test_work_without_digests_is_trusted_only_while_no_input_is_newer():
    _, question = restore_stopped_search(1)
    later = os.stat("out.h5.checkpoint").st_mtime + 1
    os.utime("train.h5", (later, later))
    assert "train.h5 is newer" in error_of(f"{question} --resume")
    knn(f"{question} --overwrite")
    with h5py.File("out.h5", "r+") as result:
        del result.attrs["train_digest"]
    os.utime("out.h5", (later - 1, later - 1))
    assert "train.h5 is newer" in error_of(f"{question} --resume")
    os.utime("out.h5", (later, later))
    assert "already" in knn(f"{question} --resume").stdout


@pytest.mark.skipif(SANITIZED, reason="it is paced by the clock")
@pytest.mark.parametrize("pruning", ["on", "off"])
def test_checkpoints_come_where_nothing_can_be_skipped(pruning, monkeypatch):
    """All rows are equally far from every query. A piece of the usual size would take minutes."""
    monkeypatch.setitem(ENVIRONMENT, "KNN_PRUNING", pruning)
    train = np.random.default_rng(1).standard_normal((400_000, 3))
    write_rows("train.h5", train / np.linalg.norm(train, axis=1, keepdims=True))
    write_rows("query.h5", np.random.default_rng(2).standard_normal((200_000, 3)) * 1e-9)
    stderr = stop(
        f"{QUESTION} --backend cpu --threads 1 --batch-rows 200000 --checkpoint-seconds 0", checkpoints=1
    )
    assert float(stderr.split("stopped with ")[1].split("%")[0]) < 50 and work_files() == BOTH
