"""slurm/knn.sh under real Slurm, on two nodes with two stand-in GPUs each and two with none."""

import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path
from signal import SIGUSR1

import pytest
from jobs import SCRIPT, Job, empty_queue, needs_cluster, stand_in, submit  # noqa: F401
from program import CHECKOUT, PROGRAM, SEARCH, knn, read_rows
from stopping import preload

pytestmark = needs_cluster
with_each_launcher = pytest.mark.parametrize("launcher", ["srun", "mpirun"])

FOUR_GPUS = "-N 2 --gpus-per-node=2 --cpus-per-gpu=1"
FOUR_PLACES = [("n1", "0"), ("n1", "1"), ("n2", "0"), ("n2", "1")]


@pytest.fixture(scope="module")
def short_search(tmp_path_factory):
    """A search's arguments, and the result of running it with no launcher."""
    folder = tmp_path_factory.mktemp("short")
    knn(f"generate --rows 5000 --columns 24 --queries 300 --shards 3 -o '{folder}'")
    arguments = f"--train '{folder}/train.*.h5' --query '{folder}/query.h5' -k 9 --backend cpu"
    knn(f"{arguments} -o '{folder}/expected.h5'")
    return arguments, bits(folder / "expected.h5")


def bits(path):
    return [read_rows(path, name).tobytes() for name in ("neighbors", "distances")]


def report():
    return json.loads(Path("report.json").read_text())


@with_each_launcher
@pytest.mark.parametrize(
    ("options", "hosts"),
    [
        (FOUR_GPUS, "n1 n1 n2 n2"),
        ("--gpus=3 --gpus-per-node=0", "n1 n1 n2"),
        ("-p cpu --gpus-per-node=0 -N 2 --exclusive", "n3 n4"),
    ],
)
def test_a_job_gives_the_bits_of_one_rank(short_search, launcher, options, hosts):
    arguments, expected = short_search
    submit(options, f"{arguments} -o 'my result.h5' --report report.json", KNN_LAUNCHER=launcher).finish()
    assert bits("my result.h5") == expected
    assert [rank["host"] for rank in report()["ranks"]] == hosts.split()


@pytest.mark.parametrize(("writers", "count"), [("", 1), ("all", 4)])
def test_several_nodes_write_one_result_only_where_that_is_known_to_be_safe(short_search, writers, count):
    arguments, expected = short_search
    options = "-o out.h5 --report report.json --batch-rows 100 --checkpoint-seconds 0"
    submit(FOUR_GPUS, f"{arguments} {options}", KNN_WRITERS=writers).finish()
    assert bits("out.h5") == expected
    assert sum(rank["bytes_written"] > 0 for rank in report()["ranks"]) == count


@with_each_launcher
def test_the_scaling_study_runs_on_more_and_more_of_a_job(launcher):
    for folder in ("benchmarks", "slurm"):
        Path(folder).symlink_to(CHECKOUT / folder)
    study = "--suites strong --splits train --rows 400 --queries 8 --repeats 1 --backend cpu"
    variables = {"KNN_LAUNCHER": launcher, "PYTHON": sys.executable, "PYTHONDONTWRITEBYTECODE": "1"}
    job = submit(FOUR_GPUS, study, "benchmarks/scaling.sh", **variables)
    assert "All 3 results of strong scaling have the same bits" in job.finish()
    table = Path(f"build/benchmark/job.{job.number}/scaling.md").read_text()
    assert re.findall(r"train +\| (\d)", table) == ["1", "2", "4"]


def places(log):
    """Each rank's host and allocated GPU, from the output of `devices`."""
    return re.findall(r"^ *\d+ +(n\d) .*? GPU (\d+)", log, re.MULTILINE)


@with_each_launcher
@pytest.mark.parametrize(
    "options",
    [
        "-N 2 --gpus-per-node=2",
        "-N 2 --gpus-per-node=standin:2",
        "-N 2 --gres=gpu:standin:2 --gpus-per-node=0",
        "-n 4 --gpus-per-task=1 --gpus-per-node=0",
        "-N 2 --exclusive",
    ],
)
def test_each_rank_has_a_gpu_of_its_own(launcher, options):
    assert places(submit(options, "devices", KNN_LAUNCHER=launcher).finish()) == FOUR_PLACES


def test_the_self_check_passes_on_the_cpu_and_leaves_no_file():
    job = submit(FOUR_GPUS, "--backend cpu")
    assert "passed" in job.finish()
    assert os.listdir() == [f"slurm-{job.number}.out"]


def test_with_no_options_the_job_gets_a_gpu_and_fails_sooner_than_leave_it_idle():
    if "GPU 0: " in knn("devices").stdout:
        pytest.skip("this machine has a real GPU")
    log = submit("").finish(code=1)
    assert log.count("knn_mpi: error: ") == 1
    assert "allocated GPU 0" in log and "--backend cpu" in log


def test_the_gpu_that_a_job_gets_by_default_has_its_cpus():
    log = submit("-N 2 --cpus-per-gpu=3", "devices").finish()
    assert places(log) == [("n1", "0"), ("n2", "0")] and "--cpus-per-task=3 " in log


@with_each_launcher
def test_the_exit_code_is_the_programs(launcher):
    log = submit(FOUR_GPUS, "inspect gone.h5", KNN_LAUNCHER=launcher).finish(code=2)
    assert log.count("knn_mpi: error: ") == 1 and "gone.h5" in log


def test_lone_ranks_are_noticed(short_search):
    job = submit(FOUR_GPUS, f"{short_search[0]} -o out.h5", SLURM_MPI_TYPE="none")
    job.wait_for(job.is_over)
    assert job.fields()["JobState"] == "FAILED" and not Path("out.h5").exists()
    assert re.search("knn_mpi: error: .*--mpi", job.log()), job.log()


def program_that_awaits_a_stop(control):
    """In a job's first run it goes no further than its first checkpoint, until SIGUSR1 comes."""
    shim = shlex.join(preload(control, f"rename .checkpoint 0 await {SIGUSR1:d}"))
    run = f'{shlex.quote(PROGRAM)} "$@"'
    return stand_in("program", f"((SLURM_RESTART_COUNT)) || exec env {shim} {run}\nexec {run}")


@with_each_launcher
def test_a_job_at_its_time_limit_requeues_itself_and_ends_with_the_same_bits(
    short_search, launcher, tmp_path_factory
):
    arguments, expected = short_search
    control = tmp_path_factory.mktemp("control")
    Path("job.toml").write_text('output = "my result.h5"  # the script must find this\n')
    arguments += " --config job.toml --batch-rows 10 --checkpoint-seconds 0 --report report.json"
    job = submit(FOUR_GPUS, arguments, KNN_LAUNCHER=launcher, KNN_MPI=program_that_awaits_a_stop(control))
    job.wait_for((control / "paused").exists)
    job.warn_of_time_limit(lambda: "knn_mpi: stopped" in job.log())
    log = job.finish(restarts=1)
    assert "run 1:" in log and "run 2:" in log
    assert bits("my result.h5") == expected and report()["pairs"]["resumed"] > 0
    assert not Path("my result.h5.checkpoint").exists()


def stopping_program(before_exit):
    waits = "touch started.$SLURM_ARRAY_TASK_ID; while :; do sleep 0.05; done"
    return stand_in("program", f"trap 'touch signalled; {before_exit}; exit 75' USR1; {waits}")


@pytest.mark.parametrize("before_exit", ["rm -f out.h5.checkpoint", "echo earlier >out.h5.checkpoint"])
def test_a_job_that_twice_made_no_progress_is_not_requeued(before_exit):
    Path("out.h5.checkpoint").write_text("earlier\n")
    job = submit("", SEARCH, KNN_MPI=stopping_program(before_exit))
    for _ in range(2):
        job.wait_for(Path("started.").exists)
        Path("started.").unlink()
        job.warn_of_time_limit(Path("signalled").exists)
        Path("signalled").unlink()
    assert "no progress" in job.finish(code=75, restarts=1)
    assert not Path("out.h5.requeued").exists()


def slow_srun(first_run):
    """The PATH of an srun that, in a job's first run, waits for the signal in this way before it starts."""
    wait = "touch launching; until [[ -e signalled ]]; do sleep 0.05; done"
    srun = f'((SLURM_RESTART_COUNT)) || {{ {first_run}; {wait}; }}\nexec {shutil.which("srun")} "$@"'
    folder = Path(stand_in("slow/srun", srun)).parent
    return {"PATH": f"{folder}:{os.environ['PATH']}", "SLURM_MPI_TYPE": "pmix"}


def test_a_signal_that_kills_the_launcher_requeues_the_job(short_search):
    arguments, expected = short_search
    job = submit(FOUR_GPUS, f"{arguments} -o out.h5", **slow_srun("trap - USR1"))
    job.wait_for(Path("launching").exists)
    job.warn_of_time_limit(lambda: "one more try" in job.log())
    job.finish(restarts=1)
    assert bits("out.h5") == expected and not list(Path().glob("out.h5.*"))


def test_a_signal_that_the_launcher_drops_is_sent_again():
    program = stopping_program("echo later >out.h5.checkpoint")
    job = submit("", SEARCH, KNN_MPI=program, **slow_srun("trap 'touch signalled' USR1"))
    job.wait_for(Path("launching").exists)
    job.warn_of_time_limit(lambda: "requeueing" in job.log())
    job.wait_for(lambda: job.fields()["Restarts"] == "1")


def test_a_stop_that_goes_to_the_ranks_alone_ends_the_job():
    job = submit("", SEARCH, KNN_MPI=stopping_program("echo later >out.h5.checkpoint"))
    job.wait_for(Path("started.").exists)
    job.signal_ranks_until(Path("signalled").exists)
    job.finish(code=75)
    assert Path("out.h5.checkpoint").exists()


def test_one_task_of_an_array_requeues_only_itself():
    array = submit("--array=0-1", SEARCH, KNN_MPI=stopping_program("echo later >out.h5.checkpoint"))
    first, last = Job(f"{array.number}_0"), Job(f"{array.number}_1")
    last.wait_for(lambda: Path("started.0").exists() and Path("started.1").exists())
    last.warn_of_time_limit(Path("signalled").exists)
    last.wait_for(lambda: last.fields()["Restarts"] == "1")
    assert (first.fields()["JobState"], first.fields()["Restarts"]) == ("RUNNING", "0")


def place_script(folder):
    Path(folder).mkdir(parents=True, exist_ok=True)
    return shutil.copy(SCRIPT, folder)


def test_the_program_is_found_beside_the_script_and_then_on_the_path():
    def run(script, code=0):
        path = f"{Path('on path').absolute()}:{Path(shutil.which('sbatch')).parent}:/bin"
        return submit("", "inspect 'a b'", script, KNN_MPI="", PATH=path).finish(code)

    for place in ["a checkout/build/bin", "prefix/bin", "on path"]:
        stand_in(f"{place}/knn_mpi", f'echo "{place} got $# arguments"')
    assert "a checkout/build/bin got 2" in run(place_script("a checkout/slurm"))
    assert "prefix/bin got 2" in run(place_script("prefix/bin"))
    assert "on path got 2" in run(place_script("elsewhere"))
    place_script("on path")
    assert "on path got 2" in run("knn.sh")
    if not Path("/bin/knn_mpi").exists():
        Path("on path/knn_mpi").unlink()
        assert "module load knn_mpi" in run("knn.sh", code=2)


def test_a_users_own_batch_script_can_end_with_ours():
    Path("mine.sh").write_text(f"#!/bin/bash\n#SBATCH -N 2 --gpus-per-node=2\nexec '{SCRIPT}' devices\n")
    assert places(submit("", "", "mine.sh").finish()) == FOUR_PLACES
