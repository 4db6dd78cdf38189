"""The package as a guest in its process: threads, Ctrl-C and forks."""

import os
import signal
import subprocess
import sys
import threading

import knn_mpi
import numpy as np
import pytest
from knn_mpi import _progress
from reference import BACKEND, assert_nearest, distances_between, whole


@pytest.fixture(scope="module")
def endless():
    """Rows whose self-join takes far longer than any test waits."""
    return whole(2_000_000 if BACKEND == "cuda" else 400_000, 64, top=200)


def test_another_thread_runs_meanwhile_and_ctrl_c_leaves_the_index_usable(endless):
    index, shares = knn_mpi.Index(endless, "manhattan", backend=BACKEND), []
    interrupter = threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        interrupter.start()
        index.search(k=1, progress=shares.append)
    assert max(shares, default=0) < 0.9
    assert index.search(endless[5:7], k=1)[1].tolist() == [[5], [6]]


def test_progress_rises_and_may_stop_the_search(endless):
    shares = []

    def watch(share):
        shares.append(share)
        if len(set(shares)) == 2:
            raise TimeoutError

    with pytest.raises(TimeoutError):
        knn_mpi.search(endless, k=1, metric="manhattan", backend=BACKEND, progress=watch)
    assert 0 <= shares[0] < shares[-1] <= 1


def test_the_bar_appears_only_for_long_work(monkeypatch, capsys):
    now = [0]
    monkeypatch.setattr(_progress.time, "monotonic", lambda: now[0])
    with _progress.shown(True) as show:
        show(0.1)
        assert capsys.readouterr().err == ""
        now[0] = 4
        show(0.25)
    assert "25% in 4 s, 12 s left" in (shown := capsys.readouterr().err) and "100%" in shown


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_gets_an_answer_or_an_error():
    train = whole(3000, 40)
    index = knn_mpi.Index(train, backend=BACKEND, threads=2)
    wanted = index.search(train[:50], 3)[1]
    if (child := os.fork()) == 0:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(120)
        good = 0
        for make in [lambda: index, lambda: knn_mpi.Index(train, backend=BACKEND, threads=2)]:
            try:
                good += np.array_equal(make().search(train[:50], 3)[1], wanted)
            except Exception as error:
                print(repr(error), flush=True)
                good += isinstance(error, RuntimeError) and "fork" in str(error)
        os._exit(good)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2
    assert_nearest(index.search(train[:9], 2), distances_between(train, train[:9]), 2)


def test_it_prints_nothing_and_loads_neither_mpi_nor_hdf5():
    script = f"""
import knn_mpi, re, sys
index = knn_mpi.Index([[0], [1]], backend={BACKEND!r})
index.search(k=1)
assert not re.search("libmpi|libhdf5", open("/proc/self/maps").read()) and "sklearn" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
