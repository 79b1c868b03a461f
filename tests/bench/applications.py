"""What the layer costs a real program, from launch to exit."""

import shutil
import signal
import tempfile
import time
from pathlib import Path

from harness import wait_until
from harness.build import SOURCE_DIR

from .calls import PRODUCTION
from .figure import Figure

LONG_RUN_LEGS = 500
LONG_PAIRS = 7
SHORT_PAIRS = 21
ESPRESSO_PAIRS = 3
ESPRESSO_STEPS = 40
LONG_ESPRESSO_STEPS = 400
TURN_S = 0.05


def launch_lammps(cluster, mpi, bare):
    script = SOURCE_DIR / "tests" / "system" / "melt.lmp"
    command = ["lmp", "-log", "none", "-screen", "none", "-in", script]
    return cluster.launch(mpi, command, bare=bare, options=["--require"], **PRODUCTION)


def launch_espresso(cluster, mpi, bare):
    """With the layer it takes a snapshot at once, so that the whole run is journalled."""
    folder = tempfile.mkdtemp(dir=cluster.directory)
    job = cluster.launch(mpi, ["pw.x", "-in", "../silicon.pw"], bare=bare, cwd=folder,
                         name=Path(folder).name, options=["--require", "--dir=snapshots"],
                         **PRODUCTION)
    if not bare:
        job.wait_running().trigger()
    return job


class TurnTaker:
    """A job whose ranks run only in its turns, and the time that those have taken."""

    def __init__(self, cluster, mpi, bare, name, launch):
        self.cluster = cluster
        others = set(cluster.pids_named(name))
        start = time.perf_counter()
        self.job = launch(cluster, mpi, bare)
        wait_until(lambda: len(cluster.pids_named(name)) == len(others) + 2, "the ranks")
        self.ranks = set(cluster.pids_named(name)) - others
        cluster.send_signal(self.ranks, signal.SIGSTOP)
        self.seconds = time.perf_counter() - start

    def take_turn(self):
        start = time.perf_counter()
        self.cluster.send_signal(self.ranks, signal.SIGCONT)
        self.job.ends_within(TURN_S)
        if any((self.cluster.proc / str(pid)).exists() for pid in self.ranks):
            self.cluster.send_signal(self.ranks, signal.SIGSTOP)
        else:
            self.job.finish()
        self.seconds += time.perf_counter() - start


def time_in_turns(cluster, mpi, order, name="lmp", launch=launch_lammps):
    """A machine's speed drifts by more than the layer costs, so the two runs share the drift."""
    takers = {bare: TurnTaker(cluster, mpi, bare, name, launch) for bare in order}
    while unfinished := [taker for taker in takers.values() if taker.job.running]:
        for taker in unfinished:
            taker.take_turn()
    for taker in takers.values():
        taker.job.finish()
    return {bare: taker.seconds for bare, taker in takers.items()}


def time_one_by_one(cluster, mpi, order):
    times = {}
    for bare in order:
        start = time.perf_counter()
        launch_lammps(cluster, mpi, bare).finish()
        times[bare] = time.perf_counter() - start
    return times


def time_pairs(cluster, mpi, legs, count, time_pair):
    """Returns the times with the layer, and those without."""
    (cluster.directory / "last-leg.lmp").write_text(f"variable last equal {legs}\n")
    pairs = [time_pair(cluster, mpi, (i % 2 == 0, i % 2 == 1)) for i in range(count)]
    return [pair[False] for pair in pairs], [pair[True] for pair in pairs]


def lammps(cluster, mpi):
    """A whole run of LAMMPS, from launch to exit, against a bare one"""
    if mpi.name != "openmpi":
        print("lammps: not run, since Debian builds it for Open MPI alone")
        return
    ours, bare = time_pairs(cluster, mpi, LONG_RUN_LEGS, LONG_PAIRS, time_in_turns)
    yield Figure("LAMMPS, whole run", ours, bare, 1.01)
    ours, bare = time_pairs(cluster, mpi, 1, SHORT_PAIRS, time_one_by_one)
    yield Figure("  of which starting and ending cost", [a - b for a, b in zip(ours, bare)])


def espresso(cluster, mpi, steps=ESPRESSO_STEPS):
    """A whole run of Quantum ESPRESSO with one snapshot and its journal, against a bare one"""
    if mpi.name != "openmpi" or not shutil.which("pw.x"):
        print("espresso: not run; it needs Open MPI, and the pw.x of `tools/dev test --apps`")
        return
    inputs = SOURCE_DIR / "tests" / "restart" / "inputs"
    cluster.launch(mpi, ["ld1.x", "-in", inputs / "silicon.ld1"], ranks=1, bare=True).finish()
    deck = (inputs / "silicon.pw").read_text().replace("DISK_IO", "low")
    deck = deck.replace("nstep = 12", f"nstep = {steps}")
    (cluster.directory / "silicon.pw").write_text(deck)
    pairs = [time_in_turns(cluster, mpi, (i % 2 == 0, i % 2 == 1), "pw.x", launch_espresso)
             for i in range(ESPRESSO_PAIRS)]
    yield Figure(f"Quantum ESPRESSO, whole run of {steps} steps", [pair[False] for pair in pairs],
                 [pair[True] for pair in pairs], 1.02)


def long_espresso(cluster, mpi):
    """The same with ten times the steps, which tells the cost of starting from that of running"""
    yield from espresso(cluster, mpi, LONG_ESPRESSO_STEPS)
