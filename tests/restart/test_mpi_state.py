"""The programs that test rounds, killed and continued in each situation that they set up."""

import subprocess

import pytest

from harness.pauses import CASE_GROUPS, CASE_RANKS, Pauses, bare_transcripts, wait_until_blocked

from .run import ONE_NODE, Run, compile_input, compiler_environment, quickly_on

# A program can see which ranks share a node.
TWO_NODES = (("n1", "n2"), ("n3", "n1"), ("n2", "n3"))
# The programs of these refuse rounds, or start processes of their own.
UNSAVED_GROUPS = ("refusals", "processes")
QUICK_GROUPS = ("synchronous", "communicators", "files", "epochs", "computing")
GROUPS = [
    group if group in QUICK_GROUPS else pytest.param(group, marks=pytest.mark.soak)
    for group in CASE_GROUPS if group not in UNSAVED_GROUPS
]


def restart_at_pauses(run, pauses, every=1):
    """Returns the sizes of the snapshots, once the program has ended."""
    sizes = []
    run.start()
    while pause := pauses.next(run.job):
        if pause.outcome == "ok" and pause.number % every == 1 % every:
            wait_until_blocked(run.job, pause)
            report = run.job.trigger()
            assert report["drained_messages"] >= pause.drained, pause
            sizes.append(report["snapshot_bytes"])
            run.crash()
            run.resume(report["snapshot"])
    run.job.finish()
    return sizes


@pytest.mark.parametrize("group", GROUPS)
@quickly_on("openmpi")
def test_cases_cannot_tell(cluster, mpi, scale, tmp_path, group):
    command = ["cases", group]
    expected = bare_transcripts(cluster, mpi, command, tmp_path / "bare", {"n1": 2, "n2": 2})
    pauses = Pauses(tmp_path / "pauses")
    run = Run(cluster, mpi, command, ranks=CASE_RANKS, env=pauses.environment,
              placements=TWO_NODES)
    assert restart_at_pauses(run, pauses, every=scale(1000, 1))
    assert pauses.transcripts() == expected


@pytest.mark.parametrize("extras", [[], ["--threads", 2, "--io"]], ids=["plain", "threads-io"])
@quickly_on("mpich")
def test_the_random_program_ends_as_it_would_have(cluster, mpi, scale, tmp_path, extras):
    generations = scale(2, 20)
    steps = 100 * generations + 50
    command = ["random", "--seed", 7, "--steps", steps, "--pause-every", 100, *extras]
    expected = cluster.launch(mpi, command, ranks=4, bare=True).finish()
    pauses = Pauses(tmp_path / "pauses")
    run = Run(cluster, mpi, command, ranks=4, env=pauses.environment)
    assert len(restart_at_pauses(run, pauses)) == generations
    assert "checksum" in expected and run.job.stdout == expected


@quickly_on("openmpi", "openmpi5")
def test_the_random_program_survives_restarts_at_any_moment(cluster, mpi, scale, tmp_path):
    pauses = Pauses(tmp_path / "pauses")
    run = Run(cluster, mpi, ["random", "--seed", 11], ranks=4, env=pauses.environment).start()
    for _ in range(scale(2, 20)):
        run.cycle(within_s=0.2)
    pauses.stop()
    assert "checksum" in run.job.finish()


@quickly_on("mpich")
def test_images_do_not_grow_over_the_generations(cluster, mpi, scale):
    run = Run(cluster, mpi, ["restart-churn", 1]).start().check()
    sizes = []
    for _ in range(scale(4, 21)):
        report = run.job.trigger()
        sizes.append(report["snapshot_bytes"])
        run.crash()
        run.resume(report["snapshot"]).check()
    run.finish()
    print(f"bytes by generation: {sizes}")
    # The first restart touches a few pages for the first time.
    assert sizes[-1] - sizes[1] <= 128 << 10


def has_cxx_bindings(mpi):
    header = subprocess.run([mpi.mpicc, "-E", "-x", "c++", "-"], input="#include <mpi.h>",
                            text=True, capture_output=True, check=True, env=compiler_environment())
    return "namespace MPI" in header.stdout


@pytest.mark.mpis("openmpi", "mpich")
def test_the_old_cxx_bindings_cannot_tell(cluster, mpi, tmp_path):
    if not has_cxx_bindings(mpi):
        pytest.skip("this MPI has none")
    program = compile_input(mpi, "mpicxx", "bindings.cpp", tmp_path)
    run = Run(cluster, mpi, [program]).start()
    run.job.wait_for_output("throws")
    before = run.job.stdout
    run.cycle()
    (cluster.directory / "go").touch()
    after = run.job.finish()
    assert before + after == cluster.launch(mpi, [program], bare=True).finish()
    for line in "reduced to 25 and 3", "among 2", "in mode", "copy state value", "delete value":
        assert line in after


@pytest.mark.soak
def test_a_message_of_over_2_gib_is_drained_saved_and_delivered(cluster, mpi, tmp_path):
    size = (2 << 30) + (64 << 20)
    pauses = Pauses(tmp_path / "pauses", ranks=2)
    run = Run(cluster, mpi, ["load", "bulk", 1, size], options=["--stash-limit=3G"],
              env=pauses.environment, placements=ONE_NODE).start()
    pauses.next(run.job)
    assert run.job.trigger()["drained_bytes"] == size
    run.crash()
    pauses.run_through(run.resume(1).job)
