"""The coordinator's cost for jobs far larger than this machine can run. See tests/scale."""

import json
import subprocess
from statistics import median

from .figure import Figure

MILLION = 1 << 20
TENTH = 819 * 128  # in whole nodes
ROUNDS = {"quiesced over links": ["--link"], "saved, with PMIx": ["--pmix", "--save"]}


def measure(build, ranks, *options):
    program = build.directory / "tests" / "scale" / "scale"
    output = subprocess.check_output([program, f"--ranks={ranks}", *options], text=True)
    return [json.loads(line) for line in output.splitlines()]


def seconds(replays, key="round_s"):
    return [replay[key] for replay in replays]


def describe(title, replays):
    first = replays[0]
    peak_mb = median(replay["peak_bytes"] for replay in replays) / 1e6
    return (f"{Figure(title, seconds(replays))}   {peak_mb:.0f} MB, {first['link_messages']} "
            f"messages on links, largest frame {first['largest_frame'] / 1e6:.1f} MB")


def scale(cluster, mpi):
    """The coordinator's CPU time and memory in a round of up to a million simulated ranks."""
    build = cluster.build
    for title, options in ROUNDS.items():
        whole = measure(build, MILLION, *options)
        tenth = measure(build, TENTH, *options)
        yield describe(f"1,048,576 ranks, {title}", whole)
        yield Figure("  against a tenth of the ranks", seconds(whole), seconds(tenth), 12)
    yield Figure("1,048,576 ranks joining", seconds(whole, "join_s"))
    yield describe("16,384 ranks that each send to all", measure(build, 16384, "--dense"))
    yield describe("131,072 ranks, each in 16 communicators of 16",
                   measure(build, 131072, "--communicators=16"))
