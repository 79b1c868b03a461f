"""What telemetry costs a job."""

import os

from harness import wait_until
from telemetry.exporter import DROPPED, Exporter, program
from telemetry.ldms import Double

from .calls import PRODUCTION, read_batches
from .figure import Figure

GOALS = {"ping-pong": 1.25, "allreduce": None, "message-rate": None}
ROUNDS = 200


def profiled_calls(cluster, mpi):
    """Small messages under --profile, against the bare MPI in the same process"""
    options = ["--require", "--profile"]
    job = cluster.launch(mpi, ["bench-calls", "paired"], options=options, **PRODUCTION)
    batches = read_batches(job.finish(600))
    for name, goal in GOALS.items():
        yield Figure(f"8-byte {name}, profiled", batches[name, 0], batches[name, 1], goal)


def stalled_sinks(cluster, mpi):
    """Rounds beside an exporter whose sinks have stalled, against the same job with no exporter"""
    os.mkfifo(cluster.directory / "pipe")
    server = Double(cluster, "4.5", "stalled")
    exporter = Exporter(cluster, "--json-lines", "pipe", *server.options)
    cluster.start_daemon("n2")
    command = [program(cluster.build, mpi), "flood"]
    options = ["--require", "--profile", "--profile-interval=100ms"]
    jobs = [cluster.launch(mpi, command, hosts={node: 2}, options=options).wait_running()
            for node in ("n1", "n2")]
    wait_until(lambda: exporter.value(DROPPED, at="ldms"), "full queues", interval=0.2)
    times = [[job.trigger()["total_ns"] / 1e9 for job in jobs] for _ in range(ROUNDS)]
    peak_mb = exporter.peak_memory_bytes() / 1e6
    yield Figure(f"round, sinks stalled (exporter: {peak_mb:.1f} MB)", *zip(*times))
