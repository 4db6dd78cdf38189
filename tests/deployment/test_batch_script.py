"""The parts of slurm/knn.sh that need no cluster: how it reads arguments, and what other sites report."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest
from jobs import SCRIPT
from program import PROGRAM, random_rows, write_rows

OUTSIDE_A_JOB = {"PATH": os.environ["PATH"]}


def call(commands, *arguments):
    command = ["bash", "-c", f"source {shlex.quote(str(SCRIPT))}; {commands}", "bash", *arguments]
    return subprocess.run(command, env=OUTSIDE_A_JOB, stdout=subprocess.PIPE, encoding="utf-8").stdout


def job(arguments, launch="echo"):
    """What the script prints with this launcher, then its exit code and the output that it found."""
    site = f"SLURM_JOB_ID=1; prepare_job() {{ program={shlex.quote(PROGRAM)} launch=({launch}); }}"
    return call(f"""{site}; trap 'echo "$? $output"' EXIT; main "$@" """, *shlex.split(arguments))


@pytest.mark.parametrize(
    ("arguments", "config"),
    [
        ("-o 'a b.h5'", ""),
        ("-oout.h5", ""),
        ("--output out.h5 --overwrite", ""),
        ("--output=a=b.h5", ""),
        ("--config c.toml", 'overwrite = true\n  output = "wynik #1 ś.h5" # a comment\n'),
        ("--config=c.toml", "\ufeffo='it is.h5'\r\n"),
        ("--config c.toml", "# output = 'old.h5'\noutput='new.h5'"),
        ("--config c.toml", "output = [\n  'listed.h5',\n]\n"),
        ("-o wins.h5 --config c.toml", 'output = "loses.h5"\n'),
    ],
)
def test_the_script_and_the_program_agree_on_the_output(arguments, config):
    write_rows("train.h5", random_rows(5, 2, seed=1))
    Path("c.toml").write_bytes(config.encode())
    code, output = job(f"--train train.h5 -k 1 --backend cpu --quiet {arguments}", "env")[:-1].split(" ", 1)
    assert code == "0" and set(os.listdir()) - {"train.h5", "c.toml"} == {output}


@pytest.mark.parametrize("arguments", ["", "--backend cpu", "--help", "predict r.h5 --labels y -o p.h5"])
def test_only_a_search_is_resumed(arguments):
    assert job(arguments) == f"{PROGRAM} {arguments}".strip() + "\n0 \n"
    assert job("--train a -k 1 -o b") == f"{PROGRAM} --resume --train a -k 1 -o b\n0 b\n"


def test_components_are_resumed_too():
    options = "--train a --radius 1 -o b"
    assert job(f"components {options}") == f"{PROGRAM} components --resume {options}\n0 b\n"


@pytest.mark.parametrize("arguments", ["--config gone.toml", "-o"])
def test_a_mistake_starts_no_ranks(arguments):
    assert job(arguments) == "2 \n"


def test_gpus_are_counted_whatever_their_types_and_neighbours():
    details = """   JOB_GRES=gpu:9
     Nodes=a,b CPU_IDs=0-7 Mem=0 GRES=gpu:a100:2(IDX:0,3),nvme:100(CNT:100)
     Nodes=c CPU_IDs=0 Mem=0 GRES=gpu:v100:1(IDX:0),gpu:1g.10gb:12(IDX:1-12)
     Nodes=d CPU_IDs=0 Mem=0 GRES=gpumem:4(CNT:4)"""
    counted = call('scontrol() { tr , "\\n" <<<"$3"; }; job_details=$1; gpus_by_node', details)
    assert counted.split() == ["2", "2", "13", "0"]
    assert call("expand_counts '72(x2),8,1(x3)'").split() == ["72", "72", "8", "1", "1", "1"]


@pytest.mark.parametrize(
    ("library", "default", "plugins", "settings", "choice"),
    [
        ("Open MPI v5", "none", "pmix pmi2", "", "srun pmix"),
        ("Open MPI v5", "pmix_v3", "pmix pmi2", "", "srun"),
        ("Open MPI v5", "pmi2", "pmi2", "", "mpirun"),
        ("Open MPI v4", "none", "pmi2", "KNN_LAUNCHER=srun", "srun"),
        ("Open MPI v4", "none", "pmix pmi2", "SLURM_MPI_TYPE=pmi2", "srun pmi2"),
        ("MPICH Version: 4", "(null)", "pmix pmi2", "", "srun pmi2"),
        ("CRAY MPICH", "cray_shasta", "cray_shasta pmi2", "", "srun"),
    ],
)
def test_the_launcher_suits_the_mpi_library(library, default, plugins, settings, choice):
    site = f"scontrol() {{ echo 'MpiDefault = {default}'; }}; srun() {{ echo {plugins}; }}; mpirun() {{ :; }}"
    chosen = call(f"{site}; version='{library}' {settings}; choose_launcher; echo $launcher $SLURM_MPI_TYPE")
    assert chosen.strip() == choice


@pytest.mark.parametrize(("library", "gpus"), [("Open MPI v4", "1"), ("MPICH Version: 4", "3")])
def test_mpiruns_step_gets_the_gpus_of_the_nodes_that_it_covers(library, gpus):
    uneven = "node_gpus=(2 1) job_gpus=3 rank_count=3 most_ranks=2 SLURM_JOB_NUM_NODES=2 launcher=mpirun"
    assert call(f"{uneven} version='{library}'; give_step_all_gpus; echo $SLURM_GPUS").strip() == gpus


def test_outside_a_job_the_script_says_how_to_submit_it():
    finished = subprocess.run([SCRIPT], env=OUTSIDE_A_JOB, capture_output=True, text=True)
    assert finished.returncode == 2 and "sbatch" in finished.stderr
