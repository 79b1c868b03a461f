"""Process images on arm64, under Debian's kernels."""

import re
from contextlib import closing

import pytest

from harness import Cluster, wait_until
from harness.build import SOURCE_DIR
from restart.run import INPUTS, ONE_NODE, Run
from restart.test_applications import thermo_lines

from .arm import PLAIN, ArmMachine, newest

pytestmark = pytest.mark.lab
LONG_S = 600
MACHINES = {"plain": (PLAIN, 4), "sve-pauth-16k": (newest(256), 16)}


@pytest.fixture(scope="module", params=MACHINES)
def machines(request, tmp_path_factory):
    processor, page_kib = MACHINES[request.param]
    with closing(ArmMachine(tmp_path_factory.mktemp("arm"), processor, page_kib)) as machine:
        features = machine.run(["cat", "/proc/cpuinfo"]).check().stdout.split()
        assert ("sve" in features) == ("paca" in features) == (processor != PLAIN)
        assert f" {page_kib} kB" in machine.run(["grep", "KernelPageSize", "/proc/1/smaps"]).stdout
        yield machine


def make_run(machine, name, command, mpi=None, **options):
    work = machine.directory / name
    work.mkdir(exist_ok=True)
    return Run(machine, mpi or machine.mpi, command, placements=ONE_NODE, cwd=work,
               directory=work / "snapshots", orders=work / "orders", **options)


def test_the_doctor_is_content(machines):
    machines.ckptctl("doctor", timeout=LONG_S).check()


def test_the_demo(machines):
    # The machine has no compiler, so this hands over what the cross-compiler has made.
    mpicc = machines.directory / "mpicc.openmpi"
    mpicc.write_text(f"#!/bin/sh\ncp {machines.build.directory}/tests/programs/heat heat\n")
    mpicc.chmod(0o755)
    path = f"{machines.directory}:{machines.environment['PATH']}"
    for _ in range(2):
        machines.run([SOURCE_DIR / "examples" / "demo"], env={"PATH": path}, timeout=LONG_S).check()


@pytest.mark.parametrize("command, ranks", [
    pytest.param(["restart-threads", 3, 50000], 2, id="threads"),
    pytest.param(["restart-vectors"], 1, id="vectors"),
    pytest.param(["restart-state"], 2, id="state"),
    pytest.param(["restart-churn", 40, "sweep"], 1, id="copied"),
])
def test_a_program_continues_twice(machines, command, ranks):
    run = make_run(machines, command[0], command, ranks=ranks).start().check().suspend_briefly()
    for _ in range(2):
        run.cycle(run_on=run.check).check()
    run.finish()


def test_lammps_ends_with_the_same_digits(machines):
    unbroken, broken = machines.directory / "unbroken", machines.directory / "broken"
    for folder in unbroken, broken:
        folder.mkdir()
        script = (INPUTS / "melt.lmp").read_text()
        smaller = re.sub(r"(region +box block).*", r"\1 0 4 0 4 0 4", script)
        (folder / "melt.lmp").write_text(smaller)
        (folder / "order.lmp").touch()

    def command(segments):
        return ["lmp", "-in", "melt.lmp", "-var", "segments", segments, "-screen", "none"]

    def segments_done():
        log = broken / "log.lammps"
        return len(re.findall(r"^segment \d+ done", log.read_text(), re.M)) if log.exists() else 0

    def run_on():
        done = segments_done()
        wait_until(lambda: segments_done() > done, "another segment", LONG_S)

    run = make_run(machines, "broken", command(1000000)).start()
    run_on()
    run.cycle(run_on=run_on).cycle(run_on=run_on)
    (broken / "quit.lmp").write_text("quit\n")
    (broken / "quit.lmp").replace(broken / "order.lmp")
    run.job.finish(LONG_S)
    machines.launch(machines.mpi, command(segments_done()), bare=True, cwd=unbroken).finish(LONG_S)
    assert thermo_lines(broken) == thermo_lines(unbroken) != []
    assert (broken / "melt.dump").read_bytes() == (unbroken / "melt.dump").read_bytes()


def try_restart(machine, run):
    return machine.ckptctl("verify", "--json", run.directory, timeout=LONG_S).json["restart"]


def test_another_machine_serves_or_is_refused_by_name(build, tmp_path):
    def vectors(machine):
        return make_run(machine, "vectors", ["restart-vectors"], ranks=1)

    with closing(Cluster(build, tmp_path)) as host:
        foreign = make_run(host, "foreign", ["restart-vectors"], build.mpis["openmpi"], ranks=1)
        foreign.start().save("--then-stop")
        foreign.job.wait()
    with closing(ArmMachine(tmp_path, newest(256))) as machine:
        assert "taken on x86_64, and this node is aarch64" in try_restart(machine, foreign)["error"]
        run = vectors(machine).start().check()
        snapshot = run.save("--then-stop")
        run.job.wait()
    with closing(Cluster(build, tmp_path)) as host:
        assert "taken on aarch64, and this node is x86_64" in try_restart(host, run)["error"]
    with closing(ArmMachine(tmp_path, newest(128))) as machine:
        assert "SVE vectors of 256 bits" in try_restart(machine, run)["error"]
    with closing(ArmMachine(tmp_path, newest(256), 16)) as machine:
        assert "pages of 4 KiB" in try_restart(machine, run)["error"]
    with closing(ArmMachine(tmp_path, newest(512))) as machine:
        vectors(machine).resume(snapshot).finish()
