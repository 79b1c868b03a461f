"""A run with --local-dir, on nodes that can be lost."""

import glob
import shutil
from pathlib import Path

from harness import wait_until
from restart.run import Run

LOCAL = "/run/ckptd/local"
NEVER_FLUSH = "--flush=1000000"


def one_rank_each(*numbers):
    return {f"n{number}": 1 for number in numbers}


class TieredRun(Run):
    """Each launch goes to `hosts`, which a test changes as it likes."""

    def __init__(self, cluster, mpi, hosts, *options, command=("restart-churn", 4), **keywords):
        self.hosts = hosts
        super().__init__(cluster, mpi, command, options=[f"--local-dir={LOCAL}", *options],
                         **keywords)

    def next_hosts(self, ranks):
        return self.hosts

    def local_files(self, node):
        return sorted(map(Path, glob.glob(f"{self.cluster.path(LOCAL, node)}/*/*")))

    def lose(self, *nodes):
        for node in nodes:
            shutil.rmtree(self.cluster.path(LOCAL, node), ignore_errors=True)

    def tiers(self):
        return {snapshot["id"]: snapshot["tier"] for snapshot in self.snapshots()}

    def await_flush(self, snapshot):
        wait_until(lambda: self.tiers().get(snapshot) == "dir", f"the flush of {snapshot}")

    def run_on_and_crash(self):
        self.check().check().crash()
