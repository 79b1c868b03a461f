"""What the emulated machines boot from: Debian's kernel, and a RAM disk that mounts this root."""

import lzma
import os
import shutil
import subprocess
from pathlib import Path

LAB_DIR = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "ckptd" / "lab"
# Unpacked and not installed, which would change how this machine boots, and start servers on it.
UNPACKED = CACHE / "unpacked"
NFS_PACKAGES = ("nfs-common", "nfs-kernel-server", "rpcbind", "libnfsidmap1", "libwrap0")
# With room for only one processor, QEMU 7 drops the memory barriers that virtio relies on.
WITH_BARRIERS = ("-smp", "1,maxcpus=2")
MODULES = ("virtio_pci", "virtio_net", "virtio_blk", "9pnet_virtio", "9p", "overlay",
           "crc32c_generic", "crc32_generic", "ext4", "nfsd", "nfsv3", "nfsv4", "rdma_rxe",
           "rdma_ucm")


def output_of(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, **options).stdout


def unpack_packages():
    depends = output_of("apt-cache", "depends", "linux-image-amd64", text=True).split()
    kernel = depends[depends.index("Depends:") + 1]
    draft = CACHE / "draft"
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    output_of("apt-get", "download", kernel, *NFS_PACKAGES, cwd=draft)
    for package in draft.glob("*.deb"):
        output_of("dpkg-deb", "--extract", package, draft)
        package.unlink()
    output_of("depmod", "--basedir", draft, kernel.removeprefix("linux-image-"))
    draft.rename(UNPACKED)


def find_kernel():
    if not UNPACKED.exists():
        unpack_packages()
    (kernel,) = UNPACKED.glob("boot/vmlinuz-*")
    return kernel


def make_ram_disk(directory, kernel, wanted_modules, busybox, init):
    version = kernel.name.removeprefix("vmlinuz-")
    root = directory / "ram-disk"
    shutil.rmtree(root, ignore_errors=True)
    (root / "modules").mkdir(parents=True)
    plan = output_of("modprobe", "--dirname", kernel.parent.parent, "--set-version", version,
                     "--show-depends", "--all", *wanted_modules, text=True)
    modules = [line.split()[1] for line in plan.splitlines() if line.startswith("insmod")]
    for number, module in enumerate(dict.fromkeys(modules)):
        with (lzma.open if module.endswith(".xz") else open)(module, "rb") as file:
            (root / "modules" / f"{number:03}.ko").write_bytes(file.read())
    shutil.copy(busybox, root)
    shutil.copy(init, root / "init")
    names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
    archive = directory / "ram-disk.cpio"
    archive.write_bytes(output_of("cpio", "--quiet", "--create", "--format=newc",
                                  input=names.encode(), cwd=root))
    return archive
