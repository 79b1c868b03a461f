"""The agent, the gate and the layer under ThreadSanitizer, through a storm of rounds."""

import subprocess

import pytest

from harness.build import SOURCE_DIR
from rounds import PATIENT

pytestmark = [pytest.mark.soak, pytest.mark.mpis("openmpi")]


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


@pytest.fixture(scope="module")
def preload(build):
    """Without the imager, which stands in for functions that the sanitizer needs first."""
    directory = build.directory / "thread-sanitized"
    layer = "libclient/mpi/libckptclient-openmpi.so"
    if not (directory / "build.ninja").exists():
        output_of("meson", "setup", directory, SOURCE_DIR, "-Db_sanitize=thread",
                  "-Db_lundef=false", "-Doptimization=1", "-Dimages=disabled",
                  f"-Dmpi=openmpi={build.mpis['openmpi'].mpicc}")
    output_of("ninja", "-C", directory, layer)
    return f"{output_of('cc', '-print-file-name=libtsan.so')}:{directory / layer}"


@pytest.mark.parametrize("threads", [[], ["--threads", 3]], ids=["single", "multiple"])
def test_no_data_race(cluster, mpi, start, preload, threads):
    hosts = {"n1": 2, "n2": 1}
    # The sanitizer takes the start of a private daemon for a fork, and gives up.
    for node in hosts:
        cluster.start_daemon(node)
    variables = [
        f"LD_PRELOAD={preload}",
        f"TSAN_OPTIONS=ignore_noninstrumented_modules=1:log_path={cluster.directory}/race",
    ]
    command = ["env", *variables, mpi.program("random"), "--seed", 3, *threads]
    job, pauses = start(mpi, command, hosts, name="random", bare=True)
    job.wait_running()
    for _ in range(20):
        job.storm(*PATIENT, rounds=10, callers=2)
        job.status("--ranks", "--channels")
        job.ckptctl("trigger", "--timeout", "300us")
    pauses.stop()
    result = job.wait()
    assert [path.read_text() for path in cluster.directory.glob("race.*")] == []
    result.check()
