"""What a fast network's libraries do in a process, by a stand-in. tests/lab has the real ones."""

import re

import pytest

from harness import wait_until
from restart.run import ONE_NODE, Run

pytestmark = pytest.mark.mpis("openmpi")
WAYS = {"free", "munmap", "madvise", "mmap", "mremap", "shmdt", "shmat", "brk"}


def run_on_fabric(cluster, mpi, command, **variables):
    library = mpi.build_dir / "tests" / "programs" / "libfabric-stand-in.so"
    return Run(cluster, mpi, command, placements=ONE_NODE, env={"LD_PRELOAD": library, **variables})


def test_what_the_mpi_starts_opens_and_maps_is_no_obstacle(cluster, mpi):
    device = cluster.directory / "device"
    device.touch()
    cluster.run(["mount", "--bind", device, "/dev/full"]).check()
    run = run_on_fabric(cluster, mpi, ["restart-churn", 1], TEST_DEVICE="/dev/full").start().check()
    device.write_text("now")
    for _ in range(2):
        maps = cluster.proc / str(run.job.rank_pids()[0]) / "maps"
        wait_until(lambda: "/dev/full" in maps.read_text(), "the device's mapping")
        run.cycle().check()
    run.finish()


def test_the_new_mpi_hears_of_each_way_to_lose_pages(cluster, mpi):
    log = cluster.path("/run/tmp/releases")
    run = run_on_fabric(cluster, mpi, ["restart-buffers"], TEST_RELEASES="/run/tmp/releases")
    run.start().check()
    for _ in range(2):
        run.cycle()
        log.write_text("")
        run.check()
        heard = {(int(start, 16) // 4096, (int(size) + 1) // 65536)
                 for start, size in re.findall(r"(\S+) (\d+)\n", log.read_text())}
        buffers = re.findall(r"(\w+) had (\S+) (\d+)", run.job.stdout)[-len(WAYS):]
        assert WAYS == {way for way, start, size in buffers
                        if (int(start, 16) // 4096, int(size) // 65536) in heard}
    run.finish()


@pytest.mark.parametrize("prefix", [[], ["setarch", "--uname-2.6"]], ids=["new", "old"])
def test_an_old_kernel_may_not_fork_pinned_pages(cluster, mpi, prefix):
    # The kernel does not count what io_uring pins for someone who may lock any memory.
    command = ["setpriv", "--bounding-set=-ipc_lock", *prefix, mpi.program("restart-churn"), 1]
    run = run_on_fabric(cluster, mpi, command, TEST_PINS=1).start().check()
    status = cluster.proc / str(run.job.rank_pids()[0]) / "status"
    wait_until(lambda: re.search(r"VmPin:\s+[1-9]", status.read_text()), "a pinned page")
    run.save()
    assert ("the job waits while" in run.job.stderr) == bool(prefix)
    run.finish()


def test_a_writer_in_place_is_not_counted_as_a_second_copy(cluster, mpi, build):
    """Slurm adds up the resident sizes that /proc gives for a step's processes."""
    run = Run(cluster, mpi, ["restart-churn", 64], options=["--sync"], placements=ONE_NODE)
    run.start().check()
    trigger = cluster.spawn([build.ckptctl, "trigger", run.job.name])
    sizes = []
    while not trigger.ends_within(0.002):
        for pid in cluster.pids_named("ckptd-writer"):
            sizes += resident_pages_at_work(cluster, pid)
    trigger.wait().check()
    assert sizes and not any(sizes)
    run.finish()


def resident_pages_at_work(cluster, pid):
    """Nothing unless it has begun to write, and is still there."""
    folder = cluster.proc / str(pid)
    try:
        written = re.search(r"wchar: (\d+)", (folder / "io").read_text())[1]
        return [int((folder / "statm").read_text().split()[1])] if int(written) > 8 << 20 else []
    except OSError:
        return []
