"""One run of a program, over as many launches as it takes."""

import itertools
import os
import random
import subprocess
import time
from pathlib import Path

import pytest

from harness.process import TIMEOUT_S

INPUTS = Path(__file__).resolve().parent / "inputs"
# Which nodes get the first half of the ranks and the second, in each launch.
PLACEMENTS = (("n1", "n2"), ("n3", "n3"), ("n2", "n4"), ("n4", "n1"), ("n1", "n1"), ("n3", "n2"))
ONE_NODE = (("n1", "n1"),)
# As on a node that has been up for ten more days.
LATER_CLOCK = ["unshare", "--time", "--monotonic", "864000", "--boottime", "864000", "--fork"]
# Hundreds of steps of the test programs.
RUN_ON_S = 0.25
MPIS = ("openmpi", "mpich", "openmpi5")


def quickly_on(*names):
    """The test runs under these MPIs, and under the others only with --soak."""
    mpis = [name if name in names else pytest.param(name, marks=pytest.mark.soak) for name in MPIS]
    return pytest.mark.parametrize("mpi", mpis, indirect=True)


class Run:
    """check() and finish() are for the programs that use tests/programs/restart/orders.h."""

    def __init__(self, cluster, mpi, command, *, ranks=2, options=(), env=None,
                 placements=PLACEMENTS, directory=None, orders=None, job_name="launch",
                 **launch_options):
        self.cluster = cluster
        self.mpi = mpi
        self.command = command
        self.ranks = ranks
        self.directory = directory or cluster.directory / "snapshots"
        self.options = ["--dir", self.directory, "--require", *options]
        self.launch_options = launch_options
        self.job = None
        self._placements = itertools.cycle(placements)
        self._orders = orders or cluster.directory / "orders"
        self._job_names = (f"{job_name}{number}" for number in itertools.count(1))
        self._order_numbers = itertools.count(1)
        self.env = {"TEST_ORDERS": self._orders, **(env or {})}
        self.order(0)

    def next_hosts(self, ranks):
        first, second = next(self._placements)
        if first == second or ranks == 1:
            return {first: ranks}
        return {first: ranks - ranks // 2, second: ranks // 2}

    def launch(self, *options, command=None, ranks=None, env=None, **launch_options):
        """Starts the command line on the next nodes, and returns the job without waiting."""
        hosts = self.next_hosts(ranks or self.ranks)
        launch_options = {**self.launch_options, **launch_options}
        # Daemons remember a killed job for a while, so each launch has a name of its own.
        launch_options.setdefault("name", next(self._job_names))
        return self.cluster.launch(
            self.mpi, command or self.command, hosts=hosts, options=[*self.options, *options],
            env={**self.env, **(env or {})}, **launch_options,
        )

    def start(self, *options, **launch_options):
        self.job = self.launch(*options, **launch_options).wait_running()
        return self

    def resume(self, snapshot, *options, **launch_options):
        """Starts the command line again, and sees it continue from that snapshot."""
        self.job = self.launch(*options, **launch_options)
        self.job.wait_for_output(f"continuing from snapshot {snapshot} ")
        self.job.wait_running()
        return self

    def save(self, *flags):
        return self.job.trigger(*flags)["snapshot"]

    def crash(self, within_s=0.0):
        """SIGKILL for everything, at a random moment. Nothing may have died before."""
        time.sleep(random.uniform(0, within_s))
        assert self.job.running, repr(self.job.so_far())
        self.job.kill()

    def suspend_briefly(self):
        """As a batch system may. The kernel then goes on with each sleep under another number."""
        for rank in self.job.status("--ranks")["rank_status"]:
            script = ("kill -STOP $0; "
                      "while grep -q '^State:.[RS]' /proc/$0/task/*/status; do :; done; "
                      "kill -CONT $0")
            self.cluster.run(["sh", "-c", script, rank["pid"]], node=rank["host"]).check()
        return self

    def cycle(self, within_s=0.05, run_on=lambda: time.sleep(RUN_ON_S)):
        """Saves at a random moment, lets the job run well past that, kills it, and continues it."""
        time.sleep(random.uniform(0, within_s))
        snapshot = self.save()
        run_on()
        self.crash(within_s)
        return self.resume(snapshot)

    def order(self, number):
        draft = self._orders.with_suffix(".draft")
        draft.symlink_to(str(number))
        draft.replace(self._orders)

    def check(self, timeout=TIMEOUT_S):
        """Has the program check all its state."""
        number = next(self._order_numbers)
        self.order(number)
        self.job.wait_for_output(f"checked {number}\n", timeout=timeout)
        return self

    def finish(self):
        """Has it check once more, and end."""
        self.order(-1)
        output = self.job.finish()
        assert "checked -1" in output
        return output

    def snapshots(self):
        return self.cluster.ckptctl("list", "--json", self.directory).check().json["snapshots"]

    def snapshot_ids(self):
        return [snapshot["id"] for snapshot in self.snapshots()]

    def file(self, snapshot, rank=None):
        """A rank's file, or the manifest."""
        name = "manifest" if rank is None else f"rank-{rank:06}"
        return self.directory / f"{snapshot:06}" / name

    def assert_refused(self, *causes, options=(), **launch_options):
        """The command line fails, names the causes, and changes no file."""
        before = describe_files(self.cluster.directory)
        result = self.launch(*options, **launch_options).wait()
        assert result.returncode not in (0, 75), repr(result)
        assert all(str(cause) in result.stderr for cause in causes), repr(result)
        assert describe_files(self.cluster.directory) == before
        return result


def describe_files(directory):
    paths = [Path(parent, name) for parent, folders, files in os.walk(directory)
             for name in folders + files]
    statuses = {path: path.lstat() for path in paths}
    return {path: (status.st_ino, status.st_size, status.st_mtime_ns)
            for path, status in statuses.items()}


def flip_byte(path, fraction=0.5):
    with open(path, "r+b") as file:
        offset = int(os.fstat(file.fileno()).st_size * fraction)
        (byte,) = os.pread(file.fileno(), 1, offset)
        os.pwrite(file.fileno(), bytes([byte ^ 0x10]), offset)


def flip_last_ranks_entry(manifest):
    """Damages what no other rank checks: the place of the last one's entry, before the checksum."""
    flip_byte(manifest, 1 - 20 / manifest.stat().st_size)


def compiler_environment():
    compilers = {"OMPI_CC": "gcc", "OMPI_CXX": "g++", "OMPI_FC": "gfortran"}
    compilers |= {name.replace("OMPI", "MPICH"): value for name, value in compilers.items()}
    return {**os.environ, **compilers}


def compile_input(mpi, wrapper, name, directory, *flags):
    """Builds one of inputs/ with the MPI's mpicc, mpicxx or mpifort. Returns the program."""
    program = directory / Path(name).stem
    compiler = mpi.mpicc.with_name(mpi.mpicc.name.replace("mpicc", wrapper))
    rpath = f"-Wl,-rpath,{mpi.mpicc.parent.parent / 'lib'}"  # not every wrapper adds it
    subprocess.run([compiler, "-O1", INPUTS / name, "-o", program, rpath, *flags], check=True,
                   cwd=directory, env=compiler_environment())
    return program
