"""What saving and restoring 2 x 256 MiB costs, against plain writes and reads of those bytes."""

import os
import re
import shutil
import time

from .figure import Figure

MIB_PER_RANK = 256
REPEATS = 11
SLOW_REPEATS = 3
SLOW_BYTES_PER_S = 50_000_000


class MemoryJob:
    """Drives tests/programs/bench/memory.c, in a directory of its own."""

    def __init__(self, cluster, mpi, name, *options):
        self.cluster = cluster
        self.mpi = mpi
        has_directory = any(option.startswith("--dir=") for option in options)
        self.options = ["--require", *([] if has_directory else ["--dir=snapshots"]), *options]
        self.directory = cluster.directory / name
        self.directory.mkdir()
        self.count = 0

    def launch(self, *arguments, **options):
        command = ["bench-memory", MIB_PER_RANK, *arguments]
        self.job = self.cluster.launch(
            self.mpi, command, options=self.options, cwd=self.directory, **options
        )

    def tell(self, command):
        self.count += 1
        (self.directory / f"command.{self.count}").symlink_to(command)
        return self.count

    def answer(self, number):
        self.job.wait_for_output(f"done {number} ")
        return float(re.search(rf"done {number} (\S+)", self.job.stdout)[1])

    def ask(self, command):
        return self.answer(self.tell(command))

    def time_plain_write(self, command="write"):
        for file in self.directory.glob("plain.*"):
            file.unlink()
        os.sync()
        return self.ask(command)

    def time_fastest_write(self):
        return min(self.time_plain_write(), self.time_plain_write("direct"))

    def time_lost(self, work):
        self.make_room()
        sweep = self.tell(work)
        time.sleep(0.5)
        self.last_total_s = self.job.trigger()["total_ns"] / 1e9
        # Long enough that most sweeps are undisturbed, and the median is theirs.
        time.sleep(2 * self.last_total_s)
        self.ask("rest")
        return self.answer(sweep)

    def time_lost_to_noise(self, work):
        """The same measure for as long, with no snapshot."""
        sweep = self.tell(work)
        time.sleep(0.5 + 3 * self.last_total_s)
        self.ask("rest")
        return self.answer(sweep)

    def make_room(self):
        """Or a round's time would include removing a snapshot, which comes once it is durable."""
        for old in sorted(self.directory.glob("snapshots/0*"))[:-1]:
            shutil.rmtree(old)
        os.sync()

    def save(self):
        self.make_room()
        return self.job.trigger()

    def quit(self):
        self.ask("quit")
        self.job.finish()


def seconds(reports, key):
    return [report[key] / 1e9 for report in reports]


def losing(cluster, mpi):
    """The time that a snapshot takes from a busy program, against the faster of two plain writes"""
    for name, work, arguments, goal in (
        ("an image, all rewritten", "sweep", [], 0.40),
        ("regions, all rewritten", "sweep", ["protect"], 0.40),
        ("an image, 1% rewritten", "nibble", [], 0.05),
    ):
        memory = MemoryJob(cluster, mpi, f"{work}{len(arguments)}")
        memory.launch(*arguments)
        memory.ask("ready")
        plain, lost, durable = [], [], []
        for _ in range(REPEATS):
            plain.append(memory.time_fastest_write())
            lost.append(memory.time_lost(work))
            durable.append(memory.last_total_s)
        noise = [memory.time_lost_to_noise(work) for _ in range(SLOW_REPEATS)]
        memory.quit()
        yield Figure(f"time lost: {name}", lost, plain, goal)
        yield Figure("    with no snapshot", noise)
        yield Figure("    and trigger to durable", durable, plain, 1.25)


def local_tier(cluster, mpi):
    """The time lost with --local-dir and no memory for a copy, when --dir takes 50 MB/s"""
    hosts = {"n1": 1, "n2": 1}
    server, slow, local = (cluster.directory / name for name in ("server", "slow", "local"))
    for folder in server, slow, local, *(cluster.directory / node for node in hosts):
        folder.mkdir()
    for node in hosts:
        limit = f"--write-rate={SLOW_BYTES_PER_S // len(hosts)}"
        mount = ["bindfs", "--multithreaded", "-o", "big_writes,direct_io", limit, server, slow]
        cluster.run(mount, node=node).check()
        cluster.run(["mount", "--bind", cluster.directory / node, local], node=node).check()
    memory = MemoryJob(cluster, mpi, "tiered", f"--dir={slow}/snapshots", f"--local-dir={local}",
                       "--sync")
    memory.launch(hosts=hosts)
    memory.ask("ready")
    plain, lost, protected = [], [], []
    for _ in range(SLOW_REPEATS):
        for file in server.glob("plain.*"):
            file.unlink()
        plain.append(memory.ask("write:../slow"))
        sweep = memory.tell("sweep")
        time.sleep(0.5)
        protected.append(memory.job.trigger()["total_ns"] / 1e9)
        # The flush, and as long again, so that the median sweep is an undisturbed one.
        time.sleep(2.5 * plain[-1])
        memory.ask("rest")
        lost.append(memory.answer(sweep))
        newest = cluster.ckptctl("list", "--json", slow / "snapshots").check().json["snapshots"][-1]
        assert newest["tier"] == "dir"
    memory.quit()
    yield Figure("time lost: local tier, written in place", lost, plain, 0.10)
    yield Figure("    and trigger to protected", protected, plain)


def saving(cluster, mpi):
    """The pause and the time until durable, for a program that is idle"""
    memory = MemoryJob(cluster, mpi, "whole")
    memory.launch()
    memory.ask("ready")
    plain, reports = [], []
    for _ in range(REPEATS):
        plain.append(memory.time_plain_write())
        reports.append(memory.save())
    memory.quit()
    yield Figure("pause", seconds(reports, "paused_ns"), plain, 0.05)
    yield Figure("trigger to durable", seconds(reports, "total_ns"), plain, 1.25)


def regions(cluster, mpi):
    """The pause and the time until durable, when the memory is a protected region"""
    memory = MemoryJob(cluster, mpi, "regions")
    memory.launch("protect")
    memory.ask("ready")
    plain, reports = [], []
    for _ in range(REPEATS):
        plain.append(memory.time_plain_write())
        reports.append(memory.save())
    memory.quit()
    yield Figure("pause, regions", seconds(reports, "paused_ns"), plain, 0.05)
    yield Figure("trigger to durable, regions", seconds(reports, "total_ns"), plain, 1.25)


def incremental(cluster, mpi):
    """The time until durable with --incremental, when 1% has changed"""
    memory = MemoryJob(cluster, mpi, "incremental", "--incremental")
    memory.launch()
    memory.ask("ready")
    memory.save()
    plain, times = [], []
    for _ in range(REPEATS):
        plain.append(memory.time_plain_write())
        memory.ask("change")
        times.append(memory.save()["total_ns"] / 1e9)
    memory.quit()
    yield Figure("trigger to durable, 1% changed, --incremental", times, plain, 0.20)


def evict(directory):
    """A restart is on other nodes, whose page cache has none of this."""
    for file in directory.rglob("*"):
        if file.is_file():
            with open(file, "rb") as stream:
                os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def time_launch(memory, number, *arguments, **options):
    evict(memory.directory)
    start = time.perf_counter()
    memory.launch(*arguments, **options)
    memory.answer(number)
    elapsed = time.perf_counter() - start
    memory.job.kill()
    return elapsed


def restoring(cluster, mpi):
    """From launch until a restored job runs, against MPI_Init and a plain read"""
    saved = MemoryJob(cluster, mpi, "saved")
    saved.launch()
    saved.ask("write")
    saved.job.trigger("--then-stop")
    saved.job.wait()
    reader = MemoryJob(cluster, mpi, "reader")
    for file in saved.directory.glob("plain.*"):
        shutil.move(file, reader.directory)
    saved_number, reader_number = saved.tell("ready"), reader.tell("ready")
    times, plain = [], []
    for _ in range(REPEATS):
        times.append(time_launch(saved, saved_number))
        plain.append(time_launch(reader, reader_number, "read", bare=True))
    yield Figure("restore, verified", times, plain, 1.5)
