"""
Tests the tests: breaks a copy of the MPI layer or of the participant in one way after another, and
checks that a test fails each time. `tools/dev sabotage` runs it. Words as arguments choose the
breakages that have one in their name. With --check, it only looks whether each still applies.
"""

import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

SOURCE_DIR = Path(__file__).resolve().parent.parent
COPY_DIR = SOURCE_DIR / "build" / "sabotage"
TESTS_FAILED = 1
SIMULATOR = "the simulator"
SEEDS = "3000"
ABANDONED = "../restart/test_stragglers.py::test_a_restart_makes_the_call_anew[openmpi-single]"


@dataclass(frozen=True)
class Breakage:
    name: str
    file: str  # under libclient/
    right: str
    wrong: str
    test: str  # from tests/mpi/, or SIMULATOR


def case_group(name, mpi="openmpi"):
    return f"test_cases.py::test_with_rounds[{mpi}-{name}]"


def restarted_group(name):
    return f"../restart/test_mpi_state.py::test_cases_cannot_tell[openmpi-{name}]"


BREAKAGES = [
    Breakage("sends to self are not counted", "mpi/p2p/transfer.h",
             "message_counters_add_send(destination);",
             "if (destination != job.rank) { message_counters_add_send(destination); }",
             case_group("stash")),
    Breakage("the stash gives its newest message first", "mpi/requests/stash.c",
             "message_at(queue->waiting.next, kind)", "message_at(queue->waiting.previous, kind)",
             case_group("stash")),
    Breakage("a synchronous send completes when it is drained", "mpi/requests/synchronous.c",
             "if (watch->is_held && ", "if (false && ", case_group("synchronous")),
    Breakage("a stashed message is not cut to its buffer", "mpi/requests/message.c",
             "(fits ? bytes : room)", "(bytes)", case_group("errors")),
    Breakage("a barrier lets ranks through early", "mpi/collectives/barrier.c",
             "barrier->heard[token->step] = token->number;",
             "barrier->heard[token->step] = token->number + 1;", case_group("blocked")),
    Breakage("a freed communicator keeps its memory", "mpi/objects/comm.c",
             "    free(comm);\n", "",
             "test_load.py::test_memory_stays_flat[openmpi-communicators]"),
    Breakage("a group is made on a communicator that the drain probes", "mpi/core/family.h",
             "FAMILY_MEETS_IN_PUBLIC true", "FAMILY_MEETS_IN_PUBLIC false",
             "test_lagging_drain.py::test_it_takes_none_of_the_mpis_own_messages"
             "[openmpi-group_with]"),
    Breakage("a drain leaves one-sided operations unfinished", "mpi/windows/settling.c",
             "REAL(Win_flush, real_rank, window->object.real.win)", "0 * real_rank",
             restarted_group("epochs")),
    Breakage("a fence does not complete the operations", "mpi/windows/active.c",
             "access_complete_all(window)", "MPI_SUCCESS", case_group("window_waits")),
    Breakage("MPI_Win_start does not wait for the post", "mpi/windows/active.c",
             "target->posts == 0", "false", case_group("window_waits")),
    Breakage("an exclusive lock ignores the shared ones", "mpi/windows/locks.c",
             "return WRITERS | READERS;", "return WRITERS;", case_group("window_waits")),
    Breakage("the layer's atomics go on beside the MPI's", "mpi/windows/direct.c",
             "take_atomics(window->direct_members[rank].header, ATOMICS_CEDED);",
             "(void)window->direct_members[rank];", case_group("atomics")),
    Breakage("polling a direct window keeps the MPI from progressing", "mpi/windows/access.h",
             "        control_let_progress();\n", "",
             "test_cases.py::test_a_rank_that_polls_a_window_keeps_its_mpi_going[openmpi]"),
    Breakage("the layer touches buffers on a node with a GPU", "mpi/core/job.c",
             "= node_has_gpu();", "= false;", "../surroundings/test_gpu_buffers.py"),
    Breakage("a member on another node is taken to be in reach", "mpi/windows/direct.c",
             "member->header->token == token_of(window, rank)", "true",
             case_group("window_waits", "mpich")),
    Breakage("a restart forgets who holds a lock", "mpi/windows/locks.c",
             "change(window, rank, increment_for(kind))", "MPI_SUCCESS",
             restarted_group("window_waits")),
    Breakage("a restart loses the end of a window's memory", "mpi/windows/memory.c",
             "pages->start + offset, next - offset)", "pages->start + offset, next - offset - 2)",
             restarted_group("windows")),
    Breakage("a restart attaches nothing to a dynamic window", "mpi/windows/properties.c",
             "list_append(&window->attachments, &attachment->link)", "free(attachment)",
             "../restart/test_windows.py::test_windows_survive_restarts_at_any_moment"
             "[openmpi-shared]"),
    Breakage("a restart makes a node's windows all at once", "mpi/windows/window.c",
             "own && precedence(own) == first", "own",
             "../restart/test_windows.py::test_windows_of_disjoint_groups_come_back_on_one_node"
             "[openmpi]"),
    Breakage("a snapshot reads the holes of a window", "resources/memory/lent_memory.c",
             "holes_can_be_found(mapping->device)", "false",
             "../restart/test_windows.py::test_saving_gives_a_sparse_window_no_memory[openmpi]"),
    Breakage("an abandoned call is made anew on its own results", "mpi/collectives/repeatable.h",
             "        repeatable_put_back(repeatable);\n", "", ABANDONED),
    Breakage("a plain call that was abandoned is not made anew", "mpi/collectives/plain_call.c",
             "return PLAIN_CALL_AGAIN;", "return MPI_SUCCESS;", ABANDONED),
    Breakage("an abandoned call stays counted after a restart", "rank/gate/abandon.c",
             "counter_subtract(&call->counter->entered, 1);", "",
             "../restart/test_stragglers.py::test_a_call_that_is_made_anew_can_be_abandoned_again"
             "[openmpi]"),
    Breakage("a restart forgets the sends of an abandoned rank", "mpi/rebuild.c",
             "    transfers_complete_sends();\n", "", ABANDONED),
    Breakage("a rank inside a collective passes for drained", "rank/gate/tasks.c",
             "tasks.state = TASK_IMPOSSIBLE;", "tasks.state = TASK_DONE;",
             "../restart/test_stragglers.py::test_the_running_job_goes_on_with_its_call[openmpi]"),
    Breakage("a drain waits for a thread that is in an abandoned call", "rank/gate/tasks.c",
             "(abandon_has_thread_inside() && gate_tally", "(false && gate_tally",
             "../restart/test_stragglers.py::test_threads_that_call_at_once[openmpi]"),
    Breakage("nobody drains for a rank that computes", "mpi/lifecycle.c",
             "    .allows_stand_in = drain_allows_stand_in,\n", "", case_group("computing")),
    Breakage("the new MPI does not hear of unmapped memory", "restorer/registration_cache.c",
             "releases_announce(start, size);", "releases_announce(start, 0 * size);",
             "../lab/test_rdma.py::test_buffers_that_are_freed_and_allocated_again[old_ucx]"),
    Breakage("a round abandons collectives that it was not told to", "participant/quiescing.c",
             "order->abandon && can_abandon", "can_abandon", SIMULATOR),
    Breakage("a rank says it has stopped while a thread is busy", "participant/quiescing.c",
             "stopped = threads.busy == 0 && ", "stopped = ", SIMULATOR),
    Breakage("a failed round leaves the gate shut", "participant/state.c",
             "        state_release_rank(participant);\n", "", SIMULATOR),
    Breakage("a rank is captured while others still run", "participant/quiescing.c",
             "report.wants_freeze =", "report.stopped =", SIMULATOR),
    Breakage("a rank stays held when its lease has lapsed", "participant/participant.c",
             "if (now_ns >= participant->round.lease_deadline_ns)", "if (false)", SIMULATOR),
    Breakage("a rank sets no alarm for its lease", "participant/participant.c",
             "deadline_ns = round->lease_deadline_ns;", "deadline_ns = NO_DEADLINE;", SIMULATOR),
    Breakage("a rank takes orders after its threads have let themselves go",
             "participant/participant.c", "!state_renew_lease(participant))",
             "(state_renew_lease(participant), false))", SIMULATOR),
]


def run(*command):
    return subprocess.run(command, cwd=COPY_DIR, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                          text=True, errors="replace")


def require(*command):
    result = run(*command)
    if result.returncode != 0:
        sys.exit(f"{result.stdout}\nsabotage: this failed: {' '.join(command)}")


def command_for(test):
    if test == SIMULATOR:
        return ["build/tests/sim/simulate", SEEDS]
    return [sys.executable, "-m", "pytest", "--quiet", "--tb=short", "--show-capture=no",
            "--lab" if test.startswith("../lab/") else "--soak", f"tests/mpi/{test}"]


def check_that_all_apply():
    for breakage in BREAKAGES:
        if (SOURCE_DIR / "libclient" / breakage.file).read_text().count(breakage.right) != 1:
            sys.exit(f"sabotage: {breakage.file} no longer has {breakage.right!r} just once")


def prepare_copy():
    shutil.rmtree(COPY_DIR, ignore_errors=True)
    shutil.copytree(SOURCE_DIR, COPY_DIR, symlinks=True, ignore=lambda directory, names: [
        name for name in names
        if Path(directory) == SOURCE_DIR and name.startswith(("build", ".git"))
    ])
    require("meson", "setup", "build", f"--prefix={COPY_DIR}/build/prefix", "--buildtype=plain",
            "-Dtests=true", "-Dmpi=auto")
    require("meson", "install", "-C", "build")


def is_noticed(breakage):
    path = COPY_DIR / "libclient" / breakage.file
    original = path.read_text()
    path.write_text(original.replace(breakage.right, breakage.wrong))
    require("meson", "install", "-C", "build")
    result = run(*command_for(breakage.test))
    path.write_text(original)

    noticed = result.returncode == TESTS_FAILED
    print(f"{'noticed' if noticed else 'MISSED'}: {breakage.name}")
    complaints = [line[1:].strip() for line in result.stdout.splitlines() if line.startswith("E ")]
    from_ranks = [line for line in complaints if "CHECK FAILED" in line]
    for line in (from_ranks or complaints or result.stdout.splitlines())[:1]:
        print(f"    {line[:160]}", flush=True)
    return noticed


def main():
    check_that_all_apply()
    if sys.argv[1:] == ["--check"]:
        return 0
    chosen = [breakage for breakage in BREAKAGES
              if not sys.argv[1:] or any(word in breakage.name for word in sys.argv[1:])]
    prepare_copy()
    # A test that fails anyway would notice everything.
    for test in {breakage.test for breakage in chosen}:
        require(*command_for(test))
    verdicts = [is_noticed(breakage) for breakage in chosen]
    print(f"{sum(verdicts)} passed, {len(verdicts) - sum(verdicts)} failed")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
