"""What the layer costs a program between checkpoints."""

import re
from collections import defaultdict

from .figure import Figure

GOALS = {
    "ping-pong": 1.10, "allreduce": 1.05, "message-rate": 1.15, "barrier": 1.20,
    "put-and-flush": 1.10, "fetch-and-op": 1.10,
}
GOALS_AFTER_RESTART = {"ping-pong": 1.20, "allreduce": 1.35, "message-rate": 1.35, "barrier": 1.40}
# As in production: a core for each rank, and no yielding.
PRODUCTION = {
    "launcher_options": ["--bind-to", "core"],
    "env": {"OMPI_MCA_mpi_yield_when_idle": 0, "LD_PRELOAD": None},
}


def read_batches(output):
    batches = defaultdict(list)
    for name, side, nanoseconds in re.findall(r"^(\S+) ([01]) ([\d.]+)$", output, re.MULTILINE):
        batches[name, int(side)].append(float(nanoseconds) / 1e9)
    return batches


def calls(cluster, mpi):
    """Small messages and collectives, against the bare MPI in the same process"""
    job = cluster.launch(mpi, ["bench-calls", "paired"], options=["--require"], **PRODUCTION)
    batches = read_batches(job.finish(600))
    for name, goal in GOALS.items():
        yield Figure(f"8-byte {name}", batches[name, 0], batches[name, 1], goal)


def restarted_calls(cluster, mpi):
    """The same after a restart, against a bare job with which it takes turns"""
    settings = {**PRODUCTION, "env": {**PRODUCTION["env"], "TEST_DIRECTORY": cluster.directory}}

    def launch():
        options = ["--require", "--dir=snapshots"]
        job = cluster.launch(mpi, ["bench-calls", "first"], options=options, **settings)
        return job.wait_running()

    job = launch()
    job.trigger("--then-stop")
    job.wait()
    job = launch()
    assert job.status()["last_snapshot"] == 1
    (cluster.directory / "go.1").touch()
    bare = cluster.launch(mpi, ["bench-calls", "second"], bare=True, **PRODUCTION)
    (cluster.directory / "turn.0").touch()
    batches = read_batches(job.finish(600) + bare.finish(600))
    for name in GOALS:
        goal = GOALS_AFTER_RESTART.get(name)
        yield Figure(f"8-byte {name}, restarted", batches[name, 0], batches[name, 1], goal)
