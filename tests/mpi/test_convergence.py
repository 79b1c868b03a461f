"""Rounds must end on programs that give alignment no help, and on those whose ranks idle."""

import re

import pytest

from rounds import LONG_TIMEOUT, TWO_NODES, visit_pauses

PATTERNS = {
    "overlapping": {"n1": 4, "n2": 4},
    "root_ahead": TWO_NODES,
    "allgather": TWO_NODES,
    "duplicates": {"n1": 3, "n2": 2},
    "farm": {"n1": 3, "n2": 3},
}


def check_convergence(mpi, start, pattern, hosts, rounds):
    job, pauses = start(mpi, ["patterns", pattern], hosts)
    # The gaps let the ranks drift apart again.
    job.wait_running().storm(*LONG_TIMEOUT, rounds=rounds, pause=0.005)
    pauses.stop()
    assert re.fullmatch(r"steps [1-9]\d*\n", job.finish())


@pytest.mark.parametrize("pattern", PATTERNS)
def test_pattern(mpi, start, scale, pattern):
    check_convergence(mpi, start, pattern, PATTERNS[pattern], scale(20, 200))


@pytest.mark.soak
@pytest.mark.mpis("mpich")
def test_duplicates_that_end_after_a_rank_with_a_window_has_stopped(mpi, start):
    """About one round in 400 meets that moment."""
    check_convergence(mpi, start, "duplicates_by_a_window", {"n1": 3, "n2": 3}, 3000)


@pytest.mark.mpis("openmpi")
def test_32_ranks_in_unevenly_loaded_pairs(mpi, start, scale):
    hosts = {"n1": 15, "n2": 17}
    check_convergence(mpi, start, "uneven_pairs", hosts, scale(10, 200))


def test_ranks_that_idle_in_barrier_and_finalize(mpi, start):
    job, pauses = start(mpi, ["idle"], TWO_NODES)
    assert visit_pauses(job, pauses).count("finished") == 4
