"""A job of ten times the ranks asks no more of the file system for each of them."""

import re

import pytest

from restart.run import ONE_NODE, Run

CALLS = "%file,getdents64,fsync,fdatasync,fcntl,flock"


def count_calls(cluster, mpi, ranks):
    """The most that any rank makes in the snapshot directory, over three saves and a restart."""
    work = cluster.directory / f"ranks{ranks}"
    work.mkdir()
    run = Run(cluster, mpi, ["restart-churn", 1], ranks=ranks, placements=ONE_NODE, cwd=work,
              directory=work / "snapshots", orders=work / "orders")
    trace = f'exec strace -f -y -A --seccomp-bpf -e trace={CALLS} -o trace.$PMI_RANK "$@"'
    run.launch_options["launcher_options"] = ["sh", "-c", trace, "sh"]
    run.start()
    run.save()
    run.save()
    snapshot = run.save("--then-stop")
    run.job.wait()
    run.resume(snapshot).crash()
    counts = [
        sum(f"{work}/snapshots" in line for line in trace.read_text(errors="replace").splitlines())
        for trace in sorted(work.glob("trace.*"))
    ]
    assert len(counts) == ranks
    print(ranks, "ranks: rank 0 makes", counts[0], "calls, and the others up to", max(counts[1:]))
    return counts[0], max(counts[1:])


@pytest.mark.soak
@pytest.mark.mpis("mpich")
def test_ten_times_the_ranks_make_at_most_twice_the_calls_each(cluster, mpi):
    few, many = count_calls(cluster, mpi, 3), count_calls(cluster, mpi, 30)
    assert many[0] <= 2 * few[0] and many[1] <= 2 * few[1]


def trace_simulated_rank(cluster, ranks, rank):
    """Its calls in the snapshot directory, reads included, and the bytes it reads of manifests."""
    directory = cluster.directory / f"snapshots-{ranks}-{rank}"
    directory.mkdir(mode=0o700)
    program = cluster.build.directory / "tests" / "scale" / "storage"
    trace = directory.with_suffix(".trace")
    cluster.run(["strace", "-y", "-e", f"trace={CALLS},%desc", "-o", trace,
                 program, directory, ranks, rank]).check()
    calls = [line for line in trace.read_text().splitlines() if str(directory) in line]
    reads = [re.fullmatch(r"pread64\(\d+<.*/manifest>.* = (\d+)", call) for call in calls]
    return len(calls), sum(int(read[1]) for read in reads if read)


@pytest.mark.parametrize("is_first", [True, False])
def test_a_simulated_rank_of_640_asks_little_more_than_one_of_64(cluster, is_first):
    few, many = (trace_simulated_rank(cluster, ranks, 0 if is_first else ranks - 1)
                 for ranks in (64, 640))
    print("calls, and bytes of manifests:", few, many)
    assert 0 < many[0] <= 2 * few[0] and 0 < many[1] <= 2 * few[1]
