"""The driver's side of pause points. tests/programs/support/pause.c is the program's."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from .process import TIMEOUT_S, wait_until

# The groups of tests/programs/cases, but for those that need more: "threads", "cut_off" and
# "abandoned".
CASE_GROUPS = (
    "stash", "delivery", "synchronous", "sends", "requests", "blocked", "collectives", "stragglers",
    "communicators", "objects", "callbacks", "errors", "large_counts", "files", "refusals",
    "processes", "crowds", "windows", "epochs", "window_waits", "atomics", "computing",
    "partitioned",
)
# The MPIs that have what a group is about and can run it bare, where not all do.
GROUP_MPIS = {"refusals": ("openmpi", "openmpi5"), "partitioned": ("mpich",)}
CASE_RANKS = 4


@dataclass(frozen=True)
class Pause:
    """A situation that all ranks have set up, and what they expect of a round that meets it."""

    number: int
    subject: str  # the case
    places: tuple  # by rank: "polling", "outside", "spoiling", or the MPI function it blocks in
    drained: int  # at least so many messages
    outcome: str  # "ok", "refused" or "timeout"
    culprit: str  # what the error must name

    @property
    def blocked(self):
        """Maps each rank that blocks in MPI to the function."""
        return {rank: place for rank, place in enumerate(self.places) if place.startswith("MPI_")}


class Pauses:
    """
    Steps one run of a program through its pause points. The run may span several launches: a job
    that is continued from a snapshot taken at a pause waits at that pause again.

        pauses = Pauses(tmp_path / "run")
        job = cluster.launch(mpi, ["cases", "stash"], ranks=4, env=pauses.environment)
        while pause := pauses.next(job):
            job.trigger()
        job.finish()
    """

    def __init__(self, directory, ranks=CASE_RANKS):
        self.directory = Path(directory)
        self.directory.mkdir()
        self.ranks = ranks
        self.number = 0
        self.timeout_s = TIMEOUT_S  # from one pause to the next
        self.environment = {"TEST_DIRECTORY": self.directory}

    def _say(self, word):
        (self.directory / word).touch()

    def _announcements(self):
        try:
            return [os.readlink(self.directory / f"at.{self.number}.{rank}").split(",")
                    for rank in range(self.ranks)]
        except FileNotFoundError:
            return None

    def release(self):
        """Lets the ranks go on from the current pause. next() does that too."""
        self._say(f"go.{self.number}")

    def next(self, job):
        """Waits until every rank is at the next pause, and returns it; None if the job ends."""
        self.release()
        self.number += 1
        deadline = time.monotonic() + self.timeout_s
        while not (announcements := self._announcements()):
            if job.ends_within(0.001):
                return None
            assert time.monotonic() < deadline, (
                f"not all ranks came to pause {self.number}\n"
                f"{job.ckptctl('status', '--ranks').stdout}"
            )
        subjects, places, drained, outcomes, culprits = zip(*announcements)
        outcome, culprit = max(zip(outcomes, culprits), key=lambda pair: pair[0] != "ok")
        return Pause(self.number, subjects[0], places, sum(map(int, drained)), outcome, culprit)

    def run_through(self, job):
        """Lets the job pass all its pauses, and returns its output."""
        while self.next(job):
            pass
        return job.finish()

    def spoil(self):
        """Before the launch: at each pause the last rank makes rounds fail until relent()."""
        self._say("spoil")

    def relent(self):
        self._say(f"relent.{self.number}")

    def stop(self):
        """Ends a program that runs until it is told to."""
        self._say("stop")

    def transcripts(self):
        """What MPI told each rank, once the job has ended. A bare run's must be the same."""
        return [(self.directory / f"transcript.{rank}").read_text().splitlines()
                for rank in range(self.ranks)]


def wait_until_blocked(job, pause):
    """Waits until the ranks that announced an MPI call are inside it. Needs the layer."""

    def all_are_inside():
        ranks = job.status("--ranks")["rank_status"]
        return all(function in [call["function"] for call in ranks[rank]["calls"]]
                   for rank, function in pause.blocked.items())

    if pause.blocked:
        wait_until(all_are_inside, f"the ranks to block as in {pause}")


def bare_transcripts(cluster, mpi, command, directory, hosts=None):
    """Runs a program on the bare MPI, by default on one node, for transcripts to compare with."""
    hosts = hosts or {"n1": CASE_RANKS}
    pauses = Pauses(directory, sum(hosts.values()))
    pauses.run_through(cluster.launch(mpi, command, hosts=hosts, bare=True, env=pauses.environment))
    return pauses.transcripts()
