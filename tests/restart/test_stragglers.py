"""Jobs that are saved while some ranks compute, and the others wait for them in a collective."""

import re

import pytest

from harness.pauses import CASE_RANKS, Pauses, wait_until_blocked

from .run import Run, quickly_on

QUICK_CASES = ["in_a_reduction_in_place", "in_collectives_of_two_communicators",
               "in_a_collective_with_requests"]


def start_hasty_daemons(cluster):
    """Their rounds abandon a collective after 10 ms."""
    settings = cluster.directory / "ckptd.conf"
    settings.write_text("straggler_timeout = 100ms\n")
    nodes = ("n1", "n2", "n3", "n4")
    cluster.add_nodes(*nodes)
    for node in nodes:
        cluster.start_daemon(node, arguments=["--config", settings])


def start_cases(cluster, mpi, tmp_path, *arguments):
    pauses = Pauses(tmp_path / "pauses")
    run = Run(cluster, mpi, ["cases", *arguments], ranks=CASE_RANKS, env=pauses.environment)
    return run.start(), pauses


def save_inside(run, pause, *flags):
    wait_until_blocked(run.job, pause)
    report = run.job.trigger(*flags)
    assert report["abandoned"], pause
    return report["snapshot"]


@pytest.mark.parametrize("level", [[], pytest.param(["--multiple"], marks=pytest.mark.soak)],
                         ids=["single", "multiple"])
def test_a_restart_makes_the_call_anew(cluster, mpi, scale, tmp_path, level):
    run, pauses = start_cases(cluster, mpi, tmp_path, *level, *scale(QUICK_CASES, ["abandoned"]))
    while pause := pauses.next(run.job):
        if pause.outcome == "ok":
            snapshot = save_inside(run, pause)
            run.crash()
            run.resume(snapshot)
    assert pauses.number > len(QUICK_CASES)
    run.job.finish()


@quickly_on("mpich")
def test_the_running_job_goes_on_with_its_call(cluster, mpi, tmp_path):
    start_hasty_daemons(cluster)
    run, pauses = start_cases(cluster, mpi, tmp_path, "abandoned")
    while pause := pauses.next(run.job):
        if pause.outcome == "ok":
            save_inside(run, pause)
        else:
            wait_until_blocked(run.job, pause)
            error = run.job.trigger("--timeout=500ms", outcome="timeout")["error"]
            assert "is computing" in error and pause.culprit in error, pause
    run.job.finish()


@quickly_on("mpich")
def test_threads_that_call_at_once(cluster, mpi, tmp_path):
    run, pauses = start_cases(cluster, mpi, tmp_path, "--multiple", "abandoned_threads")
    while pause := pauses.next(run.job):
        if pause.outcome == "ok":
            # Once under the first MPI, and once under a restart's.
            for _ in range(2):
                snapshot = save_inside(run, pause)
                run.crash()
                run.resume(snapshot)
        else:
            wait_until_blocked(run.job, pause)
            error = run.job.trigger("--timeout=2s", outcome="timeout")["error"]
            assert "in phase align" in error and pause.culprit in error, pause
    assert pauses.number >= 3
    run.job.finish()


@quickly_on("openmpi")
def test_a_call_that_is_made_anew_can_be_abandoned_again(cluster, mpi, tmp_path):
    run, pauses = start_cases(cluster, mpi, tmp_path, "in_a_reduction_with_a_function")
    pause = pauses.next(run.job)
    for flags in ("--quiesce-only",), ("--hold",):
        run.job.trigger(*flags, "--timeout=500ms", outcome="timeout")
    for _ in range(2):
        snapshot = save_inside(run, pause, "--then-stop")
        run.job.wait()
        run.resume(snapshot)
    pauses.run_through(run.job)


@pytest.mark.parametrize("options", [[], pytest.param(["--threads", 2], marks=pytest.mark.soak)],
                         ids=["plain", "threads"])
@quickly_on("openmpi")
def test_the_random_program_with_stragglers(cluster, mpi, scale, tmp_path, options):
    start_hasty_daemons(cluster)
    command = ["random", "--seed", 17, "--stragglers", *options]
    pauses = Pauses(tmp_path / "pauses")
    run = Run(cluster, mpi, command, ranks=4, env=pauses.environment).start()
    rounds = 0
    for _ in range(scale(2, 20)):
        while not (report := run.job.trigger())["abandoned"]:
            rounds += 1
            assert rounds < scale(300, 3000), "collectives are seldom abandoned"
        run.crash(within_s=0.3)
        run.resume(report["snapshot"])
    print(f"{rounds} other snapshots")
    pauses.stop()
    output = run.job.finish()
    steps = re.fullmatch(r"steps (\d+) checksum \w+\n", output)[1]
    assert output == cluster.launch(mpi, [*command, "--steps", steps], ranks=4,
                                    bare=True).finish(600)
