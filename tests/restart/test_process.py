"""What a process is besides its memory: threads, signals, timers, files and libraries."""

import fcntl
import os
import signal
import string

import pytest

from harness.process import wait_until

from .run import LATER_CLOCK, ONE_NODE, Run, compile_input, quickly_on

F_SETPIPE_SZ = 1031  # Python 3.9 lacks it
THREAD_LEVELS = {"funneled": 1, "multiple": 3}


@pytest.mark.parametrize("level", THREAD_LEVELS)
@quickly_on("mpich")
def test_threads_survive_every_restart(cluster, mpi, scale, level):
    run = Run(cluster, mpi, ["restart-threads", THREAD_LEVELS[level]]).start().check()
    for _ in range(scale(2, 100)):
        run.cycle().check()
    run.finish()


@pytest.mark.mpis("openmpi")
@pytest.mark.parametrize("options", [[], ["--sync"]])
def test_threads_do_not_notice_captures(cluster, mpi, scale, options):
    run = Run(cluster, mpi, ["restart-threads", 3], options=options).start().check()
    run.suspend_briefly().job.storm(rounds=scale(5, 300))
    run.cycle().job.storm(rounds=scale(5, 300))
    run.finish()


@quickly_on("openmpi", "mpich")
def test_signals_timers_limits_and_clocks_go_on(cluster, mpi):
    run = Run(cluster, mpi, ["restart-state"], env={"TEST_THREADED_TIMER": 1})
    run.start(launcher_options=LATER_CLOCK).check().cycle().check()
    snapshot = run.save()
    run.check().crash()
    run.resume(snapshot, launcher_options=["taskset", "--cpu-list", "0"]).check()
    output = run.finish()
    for rank in range(run.ranks):
        assert f"rank {rank} runs on 1 processors" in output
        assert output.count(f"rank {rank} ran its exit handler") == 1
        assert output.count(f"rank {rank} ran its destructor") == 1


@pytest.mark.mpis("openmpi")
def test_a_run_that_a_signal_ends_is_not_finished(cluster, mpi):
    run = Run(cluster, mpi, ["restart-state", "in-mpi"], placements=ONE_NODE).start().check()
    snapshot = run.save()
    for _ in range(2):
        cluster.send_signal(run.job.rank_pids()[1:], signal.SIGTERM)
        run.job.finish()
        run.resume(snapshot).check()
    run.finish()


@pytest.mark.parametrize("options", [[], ["--sync"]])
@quickly_on("openmpi")
def test_files_match_the_memory(cluster, mpi, tmp_path, options):
    (tmp_path / "alphabet").write_text(string.ascii_lowercase * 300)
    run = Run(cluster, mpi, ["restart-files"], options=options)

    with open(tmp_path / "alphabet") as alphabet:
        run.start(stdin=alphabet).check()
        for generation in range(2):
            snapshot = run.save()
            run.check().crash()
            if generation == 1:
                next(tmp_path.glob("rank 1*/rewritten")).unlink()
            alphabet.seek(0)
            run.resume(snapshot, stdin=alphabet).check()
    run.finish()
    cuts = [path.read_text() for path in run.directory.rglob("appended.from-*")]
    assert cuts and all(set(cut) == {"x"} for cut in cuts)


@pytest.mark.mpis("openmpi")
def test_input_that_is_still_arriving_refuses_the_image(cluster, mpi):
    reading, writing = os.pipe()
    fcntl.fcntl(writing, F_SETPIPE_SZ, 1 << 20)
    with open(writing, "wb") as pipe:
        pipe.write(bytes(1 << 20))
    with open(reading) as large:
        run = Run(cluster, mpi, ["restart-churn", 1]).start(stdin=large)
    wait_until(lambda: not run.job.status()["checkpointable"], "the input to fill the pipe")
    assert "standard input" in run.job.trigger(outcome="refused")["error"]


@quickly_on("openmpi5")
def test_ranks_that_only_compute_are_saved_at_once(cluster, mpi, tmp_path):
    run = Run(cluster, mpi, ["restart-loner"]).start()
    run.job.wait_for_output("computing", count=run.ranks)
    run.cycle()
    (tmp_path / "go").touch()
    run.job.finish()


BLOCKERS = {
    "socket": "a socket",
    "fifo": "a named pipe",
    "child": "a child process (sleep",
    "inotify": "inotify",
    "device": "/dev/ptmx",
    "segment": "which is not attached",
    "timer": "SIGEV_THREAD",
    "large": "--file-limit",
}


@pytest.mark.mpis("openmpi")
@pytest.mark.parametrize("kind", BLOCKERS)
def test_what_would_not_restore_is_refused_by_name(cluster, mpi, kind):
    run = Run(cluster, mpi, ["restart-holder", kind], placements=ONE_NODE).start().check()
    error = wait_until(lambda: cause_of_refusal(run, BLOCKERS[kind]), "the refusal")
    assert "rank 1" in error and run.snapshot_ids() == []
    assert run.check().save()


def cause_of_refusal(run, expected):
    """A child has its parent's name for a moment."""
    error = run.job.trigger(outcome="refused")["error"]
    return error if expected in error else None


@quickly_on("mpich")
def test_status_warns_of_a_blocker_in_a_restored_job(cluster, mpi):
    run = Run(cluster, mpi, ["restart-holder", "socket"]).start().cycle()
    assert run.job.status()["checkpointable"]
    run.check()
    wait_until(lambda: not run.job.status()["checkpointable"], "the warning")
    blocker = run.job.status()["obstacle"]
    assert "rank 1" in blocker and "a socket" in blocker


@pytest.mark.mpis("openmpi")
def test_cpp_and_openmp_go_on(cluster, mpi, tmp_path):
    program = compile_input(mpi, "mpicxx", "hybrid.cpp", tmp_path, "-fopenmp")
    env = {"OMP_NUM_THREADS": 3, "OMP_WAIT_POLICY": "passive"}
    run = Run(cluster, mpi, [program], env=env).start(launcher_options=LATER_CLOCK)
    run.job.wait_for_output("started", count=run.ranks)
    run.cycle().cycle()
    (tmp_path / "go").touch()
    assert run.job.finish().count("destroyed") == run.ranks
