"""What telemetry costs a job."""

import os
import signal
from statistics import median

from harness import wait_until
from telemetry.exporter import DROPPED, PENDING, Exporter, program

from .calls import PRODUCTION, read_batches
from .figure import Figure

GOALS = {"ping-pong": 1.25, "allreduce": None, "message-rate": None}
TURNS = 15
ROUNDS_PER_TURN = 40


def profiled_calls(cluster, mpi):
    """Small messages under --profile, against the bare MPI in the same process"""
    options = ["--require", "--profile"]
    job = cluster.launch(mpi, ["bench-calls", "paired"], options=options, **PRODUCTION)
    batches = read_batches(job.finish(600))
    for name, goal in GOALS.items():
        yield Figure(f"8-byte {name}, profiled", batches[name, 0], batches[name, 1], goal)


def stalled_sinks(cluster, mpi):
    """A job's rounds while the exporter's sink is stalled, in turns with while it works"""
    os.mkfifo(cluster.directory / "pipe")
    reader = cluster.spawn(["dd", "if=pipe", "of=/dev/null", "bs=64K"])
    exporter = Exporter(cluster, "--json-lines", "pipe")
    command = [program(cluster.build, mpi), "flood"]
    options = ["--require", "--profile", "--profile-interval=100ms"]
    job = cluster.launch(mpi, command, options=options).wait_running()

    def round_time():
        return median(job.trigger()["total_ns"] / 1e9 for _ in range(ROUNDS_PER_TURN))

    stalled, working = [], []
    for _ in range(TURNS):
        working.append(round_time())
        dropped = exporter.value(DROPPED, at="json_lines")
        cluster.send_signal(cluster.pids_of(reader), signal.SIGSTOP)
        wait_until(lambda: exporter.value(DROPPED, at="json_lines") > dropped, "a full queue",
                   interval=0.1)
        stalled.append(round_time())
        cluster.send_signal(cluster.pids_of(reader), signal.SIGCONT)
        reader.popen.send_signal(signal.SIGCONT)
        wait_until(lambda: exporter.value(PENDING) < 2000, "an empty queue", interval=0.1)
    peak_mb = exporter.peak_memory_bytes() / 1e6
    yield Figure(f"round, sink stalled (exporter: {peak_mb:.1f} MB)", stalled, working)
