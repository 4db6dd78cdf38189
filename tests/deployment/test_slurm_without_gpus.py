"""A cluster that knows nothing of GPUs refuses any request for them."""

from jobs import empty_queue, needs_cluster, sbatch, submit  # noqa: F401

pytestmark = needs_cluster


def test_the_script_asks_for_gpus_unless_told_not_to():
    assert "gres" in sbatch("", "").stderr
    log = submit("--gpus-per-node=0 -N 2 --ntasks-per-node=2", "--backend cpu").finish()
    assert "--ntasks=4 " in log and "passed" in log
