"""The Debian package, in a fresh root: it runs the demo, and its service works under systemd."""

import json
import os
import platform
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import wait_until
from harness.build import SOURCE_DIR

pytestmark = pytest.mark.soak

EXAMPLES = "/usr/share/doc/ckptd/examples"
CLEAN_ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "DEBIAN_FRONTEND": "noninteractive"}


def run(*command, timeout=1200, **options):
    result = subprocess.run([*map(str, command)], capture_output=True, text=True, timeout=timeout,
                            stdin=subprocess.DEVNULL, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


def run_in(root, script):
    """With its own mounts and processes, which end with it."""
    setup = 'mount -t proc proc "$0/proc"; mount --rbind /dev "$0/dev"; mount --rbind /sys "$0/sys"'
    return run("unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-ec",
               f'{setup}; exec chroot "$0" sh -ec "$1"', root, script, env=CLEAN_ENVIRONMENT)


def bootstrap(root):
    """The machine's own release, from its own mirror."""
    release = platform.freedesktop_os_release()["VERSION_CODENAME"]
    mirrors = run("apt-get", "indextargets", "--format", "$(REPO_URI)", f"Release: {release}")
    components = "main,universe" if "ubuntu" in mirrors else "main"
    run("debootstrap", "--variant=minbase", f"--components={components}", release, root,
        mirrors.split()[0])


@pytest.fixture(scope="module")
def root():
    if os.geteuid() != 0:
        pytest.skip("debootstrap needs root")
    packages = run(SOURCE_DIR / "tools" / "dev", "package")
    package = SOURCE_DIR / re.search(r"\S+/ckptd_\S+\.deb", packages)[0]
    # Not under /tmp, which may forbid devices.
    with tempfile.TemporaryDirectory(dir=SOURCE_DIR / "build") as directory:
        root = Path(directory) / "root"
        bootstrap(root)
        shutil.copy(package, root / "ckptd.deb")
        # In this order, so that the package is seen to bring all that its own programs need.
        run_in(root, """
            apt-get install --yes --no-install-recommends systemd /ckptd.deb
            ckptd --check-config
            apt-get install --yes --no-install-recommends gcc libc6-dev libopenmpi-dev
            useradd --create-home scientist
        """)
        yield root


def demo_succeeds(root):
    assert "to the last digit" in run_in(root, f"su - scientist -c {EXAMPLES}/demo")
    assert "failed" not in run_in(root, "su - scientist -c 'ckptctl doctor'")


def units_are_sound(root):
    assert run_in(root, "systemd-analyze verify --man=no ckptd.service ckptd.socket 2>&1") == ""
    rating = run_in(root, "systemd-analyze security --offline=true --threshold=20 ckptd.service")
    print(rating.splitlines()[-1])


class Machine:
    """The root, booted."""

    def __init__(self, root):
        self.boot = subprocess.Popen(
            ["systemd-nspawn", "--quiet", "--boot", "--register=no", "--keep-unit",
             "--private-network", "--console=passive", "--directory", root],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
        )
        self.init = wait_until(self._find_init, "systemd to start")

    def _find_init(self):
        assert self.boot.poll() is None, "systemd-nspawn has ended"
        for pid in Path(f"/proc/{self.boot.pid}/task/{self.boot.pid}/children").read_text().split():
            if Path(f"/proc/{pid}/root/run/ckptd/ckptd.sock").exists():
                return pid
        return None

    def run(self, script, user="root"):
        return run("nsenter", "--all", "--target", self.init, "su", "-", user, "-c", script,
                   timeout=120, env=CLEAN_ENVIRONMENT)

    def close(self):
        self.boot.terminate()
        self.boot.wait(120)


def service_checkpoints_a_users_job_across_its_restart(machine):
    def as_user(script):
        return machine.run(script, "scientist")

    def trigger():
        as_user("ckptctl wait heat --until running --timeout 1m")
        return json.loads(as_user("ckptctl trigger --json"))["snapshot"]

    launch = "mpirun --oversubscribe -n 2 ckptctl exec --require --dir snapshots -- ./heat 60"
    as_user(f"mpicc -o heat {EXAMPLES}/heat.c && setsid --fork {launch} >output 2>&1")
    assert trigger() == 1
    assert machine.run("systemctl is-active ckptd") == "active\n"
    owners = machine.run("grep -lx ckptd /proc/*/comm | xargs stat --format %u").split()
    assert len(owners) == 1 and owners[0] not in ("0", as_user("id -u").strip())

    machine.run("systemctl reload ckptd && systemctl restart ckptd")
    assert trigger() == 2
    machine.run("systemctl start ckpt-exporter")
    scrape = r"exec <>/dev/tcp/127.0.0.1/9788 && printf 'GET /metrics HTTP/1.0\r\n\r\n' >&0 && cat"
    wait_until(lambda: "heat" in machine.run(f"({scrape}) || true"), "the job among the metrics")
    machine.run("ckptctl wait heat --until finished --timeout 1m")
    assert "step 600" in as_user("cat output")
    assert "heat" in machine.run("journalctl --sync; journalctl --unit ckptd")


def test_the_package(root):
    """One test, since each worker of a parallel run would otherwise make a root of its own."""
    demo_succeeds(root)
    units_are_sound(root)
    machine = Machine(root)
    try:
        service_checkpoints_a_users_job_across_its_restart(machine)
    finally:
        machine.close()
