"""What a round that saves nothing costs."""

from harness import Traffic

from .figure import Figure

ROUNDS = 100  # as in tests/programs/bench/fence.c
TURNS = 5


def run_rounds(cluster, mpi, hosts):
    traffic = Traffic(cluster, mpi, hosts).started()
    # With a pause, so that each round finds new messages to drain.
    reports = traffic.job.storm(rounds=ROUNDS, pause=0.01)
    traffic.finish()
    return {key: [each[key] / 1e9 for each in reports] for key in ("quiesce_ns", "total_ns")}


def round_time(cluster, mpi):
    """A round on one node, with two ranks that have messages in flight"""
    times = run_rounds(cluster, mpi, {"n1": 2})
    yield Figure("trigger to quiescent, 2 ranks on 1 node", times["quiesce_ns"])
    yield Figure("whole round, 2 ranks on 1 node", times["total_ns"])


def fence(cluster, mpi):
    """A round on four nodes, against a bare PMIx fence there"""
    hosts = dict.fromkeys(["n1", "n2", "n3", "n4"], 1)
    program = cluster.build.directory / "tests" / "programs" / "bench-fence"
    times, baseline = [], []
    for _ in range(TURNS):
        times += run_rounds(cluster, mpi, hosts)["quiesce_ns"]
        # The program is linked with the system's PMIx, which suits only the system's Open MPI.
        if mpi.name == "openmpi":
            output = cluster.launch(mpi, [str(program)], hosts=hosts, bare=True).finish()
            baseline += [int(word) / 1e9 for word in output.split()]
    yield Figure("trigger to quiescent, 4 nodes", times, baseline, 2.5)
