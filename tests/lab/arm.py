"""An emulated arm64 machine, n1, that runs the build in build-arm/."""

from dataclasses import replace
from pathlib import Path

from harness import Build, Cluster
from harness.build import SOURCE_DIR
from harness.process import wait_until

from .boot import CACHE, LAB_DIR, WITH_BARRIERS, make_ram_disk
from .machines import BOOT_TIMEOUT_S, Machines

SYSTEM = CACHE.parent / "arm64-lab"
KERNELS = {4: CACHE.parent / "arm64-kernel-4k", 16: CACHE.parent / "arm64-kernel-16k"}
MODULES = ("virtio_pci", "virtio_net", "9pnet_virtio", "9p")
PLAIN = "cortex-a72"


def newest(vector_bits):
    """With SVE and pointer authentication, for which QEMU's own algorithm is far faster."""
    return f"max,pauth-impdef=on,sme=off,sve{vector_bits}=on,sve-max-vq={vector_bits // 128}"


def prepare_system():
    """What the packages' scripts would have done, and places for the mounts."""
    for folder in "proc", "sys", "dev", "run", "tmp", SOURCE_DIR, SYSTEM.parent:
        (SYSTEM / str(folder).lstrip("/")).mkdir(parents=True, exist_ok=True)
    libraries = "usr/lib/aarch64-linux-gnu"
    links = {
        "usr/bin/mpirun": "orterun",
        "usr/bin/awk": "busybox",
        "usr/bin/diff": "busybox",
        f"{libraries}/libblas.so.3": "blas/libblas.so.3",
        f"{libraries}/liblapack.so.3": "lapack/liblapack.so.3",
        # The build knows its MPI by the path that it has on the host.
        str(SYSTEM).lstrip("/"): "/",
    }
    for link, target in links.items():
        if not (SYSTEM / link).is_symlink():
            (SYSTEM / link).symlink_to(target)
    (SYSTEM / "etc/passwd").write_text("root:x:0:0::/root:/bin/bash\n")
    (SYSTEM / "etc/hosts").write_text("127.0.0.1 localhost n1\n")
    launcher = SOURCE_DIR / "build-arm" / "mpirun"
    if not launcher.is_symlink():
        launcher.symlink_to("/usr/bin/mpirun")


class ArmMachine(Machines):
    def __init__(self, directory, processor, page_kib=4):
        Cluster.__init__(self, Build(SOURCE_DIR / "build-arm"), directory)
        prepare_system()
        self.environment["PATH"] = f"{self.build.bin_dir}:/usr/bin:/usr/sbin"
        self.mpi = replace(self.build.mpis["openmpi"], launcher_path=Path("/usr/bin/mpirun"))
        (kernel,) = KERNELS[page_kib].glob("boot/vmlinuz-*")
        ram_disk = make_ram_disk(self.directory, kernel, MODULES, SYSTEM / "bin" / "busybox",
                                 LAB_DIR / "guest" / "init-arm")
        ready = self.directory / "n1.ready"
        ready.unlink(missing_ok=True)
        variables = f"system={SYSTEM} source={SOURCE_DIR} folder={self.directory}"
        emulator = Cluster.spawn(self, [
            "/usr/bin/qemu-system-aarch64", "-machine", "virt", "-cpu", processor, *WITH_BARRIERS,
            "-m", "2G", "-nodefaults", "-display", "none", "-no-reboot", "-serial", "stdio",
            "-kernel", kernel, "-initrd", ram_disk,
            "-append", f"quiet panic=-1 mitigations=off cryptomgr.notests {variables}",
            "-virtfs",
            "local,mount_tag=host,path=/,security_model=none,readonly=on,multidevs=remap",
            "-virtfs", f"local,mount_tag=folder,path={self.directory},security_model=none",
            "-netdev", f"user,id=driver,restrict=on,hostfwd=tcp:127.0.0.1:{self._port('n1')}-:514",
            "-device", "virtio-net,netdev=driver,romfile=",
        ])

        def has_booted():
            assert emulator.running, repr(emulator.so_far())
            return ready.exists()

        wait_until(has_booted, "the machine", BOOT_TIMEOUT_S, interval=0.2)

    def kill(self, process, nodes=("n1",)):
        return super().kill(process, nodes)
