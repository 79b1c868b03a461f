"""
The cases of tests/programs/cases, each with rounds at its pause points. The program checks what the
standard fixes, and its transcript must equal the bare MPI's in what the standard leaves open.
"""

import re

import pytest

from harness.pauses import CASE_GROUPS, bare_transcripts, wait_until_blocked
from harness.process import wait_until
from rounds import DOOMED, LONG_TIMEOUT, ONE_NODE, TWO_NODES, run_expected_round, visit_pauses

# Those in which messages are in flight, whose way through the layer differs with the thread level.
MESSAGE_GROUPS = ("stash", "synchronous", "sends", "requests", "blocked")
# After a failed round, a sender that it drained has gone on into the next collective, and a rank
# outside MPI may have the layer's own word of the failure to drain.
PLACES_THAT_ALLOW_ANOTHER_ROUND = {
    "polling", "spoiling", "MPI_Ssend", "MPI_Recv", "MPI_Probe", "MPI_Mprobe", "MPI_Barrier",
}
# Open MPI's launcher says this when its remote shell is quicker than it.
# That of 6 complains of the name that the harness has for a setting.
LAUNCHER_NOISE = re.compile(
    r"^.* plm:[rs]sh: Warning: setpgid.*\n|^-+\nA deprecated MCA(.*\n)+?-+\n", re.MULTILINE)


@pytest.fixture
def check_cases(cluster, mpi, start, tmp_path):
    def check(arguments, hosts, visit, spoil=False):
        command = ["cases", *arguments]
        job, pauses = start(mpi, command, hosts)
        if spoil:
            pauses.spoil()
        visit_pauses(job, pauses, lambda job, pause: visit(job, pause, pauses))
        assert LAUNCHER_NOISE.sub("", job.stderr) == ""
        assert pauses.transcripts() == bare_transcripts(cluster, mpi, command, tmp_path / "bare",
                                                        hosts)

    return check


def two_rounds(job, pause, pauses):
    """The second finds the stash that the first has left. A blocked sender may be gone by then."""
    if run_expected_round(job, pause)["outcome"] == "ok" and not pause.blocked:
        job.trigger(*LONG_TIMEOUT)


@pytest.mark.parametrize("group", CASE_GROUPS)
def test_with_rounds(check_cases, group):
    # Crowds are slow over TCP, and the layer's own atomics are for one node.
    is_on_one_node = group in ("refusals", "crowds", "atomics")
    check_cases([group], ONE_NODE if is_on_one_node else TWO_NODES, two_rounds)


def test_threads(check_cases):
    check_cases(["--multiple", "threads", *MESSAGE_GROUPS], ONE_NODE, two_rounds)


def test_without_rounds(check_cases):
    groups = ["delivery", "errors", "objects", "callbacks", "communicators", *MESSAGE_GROUPS]
    check_cases(groups, ONE_NODE, lambda *_: None)


@pytest.mark.mpis("mpich")
def test_a_call_without_a_peer_does_not_upset_later_collectives(cluster, mpi):
    """With no pauses, so that a persistent and a nonblocking collective run at the same time."""
    output = cluster.launch(mpi, ["cases", "large_counts"], ranks=4).finish()
    assert "large_collectives_and_types: passed" in output


def test_a_rank_that_polls_a_window_keeps_its_mpi_going(cluster, mpi):
    output = cluster.launch(mpi, ["cases", "polling"], hosts=ONE_NODE).finish()
    assert "polling_lets_a_send_progress: passed" in output


def test_after_rounds_that_fail_in_the_drain(check_cases, scale):
    """What a failed round has stashed or announced must count in the next, or with no next."""
    failed = []
    succeeded = []

    def fail_then_perhaps_succeed(job, pause, pauses):
        if "spoiling" in pause.places:
            wait_until_blocked(job, pause)
            failed.append(job.trigger("--timeout", "100ms", outcome="timeout"))
            pauses.relent()
        if pause.number % 2 == 0 and set(pause.places) <= PLACES_THAT_ALLOW_ANOTHER_ROUND:
            succeeded.append(job.trigger(*LONG_TIMEOUT))

    groups = scale(["synchronous"], MESSAGE_GROUPS)
    check_cases(groups, ONE_NODE, fail_then_perhaps_succeed, spoil=True)
    assert failed and succeeded


def test_a_waiting_round_ends_when_the_straggler_comes(cluster, check_cases):
    triggers = []

    def trigger_early(job, pause, pauses):
        if triggers:
            triggers[-1].finish()
        if pause.outcome == "timeout":
            wait_until_blocked(job, pause)
            command = [cluster.build.ckptctl, "trigger", "--json", job.name, *LONG_TIMEOUT]
            triggers.append(cluster.spawn(command))
            wait_until(lambda: job.status()["state"] == "checkpointing", "the round to begin")

    check_cases(["stragglers"], TWO_NODES, trigger_early)
    reports = [trigger.wait().check().json for trigger in triggers]
    assert {report["outcome"] for report in reports} == {"ok"}
    assert len({report["round"] for report in reports}) == len(triggers)


@pytest.mark.parametrize("case, names", [
    ("open_allreduce", ["MPI_Allreduce", "MPI_COMM_WORLD", r"ranks? 0", r"rank 3"]),
    ("open_communicator_creation", ["MPI_Comm_split", "MPI_COMM_WORLD", r"rank 3"]),
    ("nonblocking_started_by_some", ["rank 3"]),
    ("receiver_out_of_reach", [r"rank 1"]),
])
@pytest.mark.mpis("openmpi")
def test_a_round_that_cannot_finish_says_why(mpi, start, case, names):
    job, pauses = start(mpi, ["cases", case], TWO_NODES)
    wait_until_blocked(job, pauses.next(job))
    error = job.trigger(*DOOMED, outcome="timeout")["error"]
    assert [name for name in names if not re.search(name, error)] == [], error
    pauses.run_through(job)
