"""ckptd's recipe. Copy it into a Spack repository as packages/ckptd/package.py."""

import os

from spack.package import conflicts, depends_on, license, variant, version  # type: ignore
from spack_repo.builtin.build_systems.meson import MesonPackage  # type: ignore

LIBRARIES = ("jansson", "libinih", "libsodium", "libuv", "pmix", "protobuf-c", "xxhash", "zstd")
FEATURES = ("exporter", "local_tier", "systemd")


class Ckptd(MesonPackage):  # type: ignore[misc]
    """Checkpoint and restart for MPI jobs, with no change to the program."""

    # From `tools/dev package`. `spack dev-build ckptd@0.1.0` takes a checkout instead.
    url = f"file://{os.getcwd()}/ckptd-0.1.0.tar.xz"
    manual_download = True
    license("MIT")
    version("0.1.0")

    variant("exporter", default=False, description="Build ckpt-exporter")
    variant("local_tier", default=True, description="Keep snapshots on the nodes")
    variant("systemd", default=False, description="Run the daemon as a service")

    depends_on("c", type="build")
    depends_on("meson@0.61:", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("python@3.9:", type="build")
    depends_on("mpi")
    for library in LIBRARIES:
        depends_on(library)
    depends_on("libevent", when="+exporter")
    depends_on("isa-l", when="+local_tier")
    depends_on("systemd", when="+systemd")
    conflicts("platform=darwin", msg="ckptd needs Linux")

    def meson_args(self) -> list[str]:
        mpi = self.spec["mpi"]
        features = [f"-D{name}={'enabled' if self.spec.satisfies('+' + name) else 'disabled'}"
                    for name in FEATURES]
        return [f"-Dmpi={mpi.name}={mpi.mpicc}", *features]
