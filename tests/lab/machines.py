"""Two emulated machines, n1 and n2, that take commands as the fake cluster's nodes do."""

import shlex
import signal
import subprocess

from harness.cluster import FAMILY_VARIABLE, Cluster
from harness.process import Process, wait_until

from .boot import LAB_DIR, MODULES, UNPACKED, WITH_BARRIERS, find_kernel, make_ram_disk

NODES = ("n1", "n2")
FIRST_PORT = 5140
BOOT_TIMEOUT_S = 600
# The same instructions, with a larger and a smaller register state.
LARGE_STATE = "max,la57=off"
SMALL_STATE = "max,la57=off,pku=off,mpx=off"
RSH = LAB_DIR / "rsh.py"
MPI_SETTINGS = {
    "OMPI_MCA_plm_rsh_agent": RSH,
    "HYDRA_LAUNCHER_EXEC": RSH,
    "HYDRA_IFACE": "eth0",
    "PRTE_MCA_plm_ssh_agent": RSH,
    "PRTE_MCA_oob_tcp_if_include": "eth0",
    "OMPI_MCA_btl_tcp_if_include": "eth0",
    "OMPI_MCA_oob_tcp_if_include": "eth0",
    "HWLOC_PLUGINS_PATH": "/nonexistent",  # loading them takes seconds here
}


class Machines(Cluster):
    """
    Both see this machine's files, read-only but for `directory`, and mount one export as /nfs3 and
    /nfs4. QEMU runs inside a fake cluster, so it reaches no network and does not outlive the test.
    """

    def __init__(self, build, directory, processors=(LARGE_STATE, LARGE_STATE)):
        super().__init__(build, directory)
        self.ram_disk = make_ram_disk(self.directory, find_kernel(), MODULES, "/bin/busybox",
                                      LAB_DIR / "guest" / "init")
        self.disk = self.directory / "served.img"
        subprocess.run(["mkfs.ext4", "-q", self.disk, "4G"], check=True, stdout=subprocess.DEVNULL)
        self.emulators = {}
        for node, processor in zip(NODES, processors):
            self.emulators[node] = super().spawn(self._emulator_command(node, processor))
            wait_until((self.directory / "cable").exists, "the first machine's network")
        wait_until(self._have_booted, "the machines", BOOT_TIMEOUT_S, interval=0.2)

    def _emulator_command(self, node, processor):
        number = NODES.index(node) + 1
        is_first = number == 1
        variables = f"node={number} lab={LAB_DIR} unpacked={UNPACKED} folder={self.directory}"
        return [
            "qemu-system-x86_64", "-accel", "tcg", "-cpu", processor, "-m", "3G", *WITH_BARRIERS,
            "-nodefaults", "-display", "none", "-no-reboot", "-serial", "stdio",
            "-kernel", find_kernel(), "-initrd", self.ram_disk,
            "-append", f"console=ttyS0 quiet panic=-1 mitigations=off {variables}",
            "-virtfs",
            "local,mount_tag=host,path=/,security_model=none,readonly=on,multidevs=remap",
            "-virtfs", f"local,mount_tag=folder,path={self.directory},security_model=none",
            "-netdev", f"stream,id=cable,server={'on' if is_first else 'off'},"
                       "addr.type=unix,addr.path=cable",
            "-device", f"virtio-net,netdev=cable,mac=52:54:00:77:00:0{number}",
            "-netdev", f"user,id=driver,restrict=on,hostfwd=tcp:127.0.0.1:{self._port(node)}-:514",
            "-device", "virtio-net,netdev=driver",
            *(["-drive", f"file={self.disk},format=raw,if=virtio,cache=unsafe"] * is_first),
        ]

    def _have_booted(self):
        for emulator in self.emulators.values():
            assert emulator.running, repr(emulator.so_far())
        return all((self.directory / f"{node}.ready").exists() for node in NODES)

    def _port(self, node):
        return FIRST_PORT + NODES.index(node)

    def add_nodes(self, *nodes):
        assert set(nodes) <= set(NODES)

    def spawn(self, command, *, node="n1", env=None, cwd=None, kind=Process, **options):
        cwd = cwd or self.directory
        remote = [RSH, self._port(node), "env", f"--chdir={cwd}", f"PWD={cwd}", *command]
        settings = {**(env or {}), **MPI_SETTINGS}
        process = super().spawn(remote, env=settings, kind=kind, **options)
        process.command = f"{node}: {shlex.join(map(str, command))}"
        return process

    def kill(self, process, nodes=NODES):
        mark = f"{FAMILY_VARIABLE}={self._families[process]}"
        killers = [Cluster.spawn(self, [RSH, self._port(node), "--kill-family", mark])
                   for node in nodes]
        for killer in killers:
            killer.finish()
        return super().kill(process)

    def check_cable(self):
        """The emulator's network has been seen to die for good, which stalls any job on it."""
        if len(self.emulators) == len(NODES):
            result = self.spawn(["timeout", 30, RSH, "n2", "true"]).wait()
            assert result.returncode == 0, f"the emulated machines lost their network\n{result!r}"

    def cut_power(self, node):
        """It says no goodbye, so its locks stay with the file server."""
        self.send_signal(self.pids_of(self.emulators.pop(node)), signal.SIGKILL)
