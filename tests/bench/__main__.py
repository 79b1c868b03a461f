"""Runs benchmarks, each on a fake cluster of its own, and prints their figures."""

import argparse
import os
import re
import tempfile
from pathlib import Path

from harness import Build, Cluster
from harness.build import SOURCE_DIR

from . import applications, calls, files, printing, rounds, scale, snapshots, telemetry
from .figure import Figure

BENCHMARKS = {
    "round": rounds.round_time,
    "fence": rounds.fence,
    "calls": calls.calls,
    "restarted-calls": calls.restarted_calls,
    "lammps": applications.lammps,
    "espresso": applications.espresso,
    "long-espresso": applications.long_espresso,
    "files": files.files,
    "printing": printing.printing,
    "lost": snapshots.losing,
    "local-tier": snapshots.local_tier,
    "save": snapshots.saving,
    "regions": snapshots.regions,
    "incremental": snapshots.incremental,
    "restore": snapshots.restoring,
    "scale": scale.scale,
    "profile": telemetry.profiled_calls,
    "stalled-sinks": telemetry.stalled_sinks,
}


def parse_arguments(build):
    parser = argparse.ArgumentParser(
        prog="tools/dev bench",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="\n".join(f"  {name:17}{run.__doc__}" for name, run in BENCHMARKS.items()),
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all of those below")
    parser.add_argument("--mpi", choices=build.mpis, default=next(iter(build.mpis)))
    parser.add_argument("--dir", default=build.directory, help="on the disk to be measured")
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in BENCHMARKS:
            parser.error(f"no benchmark {name!r}; there are: {', '.join(BENCHMARKS)}")
    return arguments


def main():
    build = Build(SOURCE_DIR / "build")
    arguments = parse_arguments(build)
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processors = f"{len(os.sched_getaffinity(0))} x {model[1] if model else 'processor'}"
    print(f"{arguments.mpi}; {processors}; load {os.getloadavg()[0]:.1f}")
    print(Figure.HEADING, flush=True)
    for name in arguments.names or BENCHMARKS:
        with tempfile.TemporaryDirectory(prefix="bench-", dir=arguments.dir) as directory:
            cluster = Cluster(build, Path(directory).resolve())
            try:
                for figure in BENCHMARKS[name](cluster, build.mpis[arguments.mpi]):
                    print(figure, flush=True)
            finally:
                cluster.close()


main()
