import os
import subprocess

import pytest

from harness.build import SOURCE_DIR


class Toolchain:
    """Builds against the installation as a user would, through pkg-config alone."""

    def __init__(self, build, directory):
        self.directory = directory
        self.environment = {
            **os.environ,
            "PKG_CONFIG_PATH": str(build.lib_dir / "pkgconfig"),
            # A wrapper from a package may name a compiler that is not installed.
            "OMPI_CC": "gcc",
            "OMPI_FC": "gfortran",
        }

    def run(self, *command):
        done = subprocess.run(
            list(map(str, command)), env=self.environment, cwd=self.directory, text=True,
            capture_output=True, timeout=120,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def flags(self, package):
        return self.run("pkg-config", "--cflags", "--libs", package).split()

    def compile(self, compiler, example, *options, package="ckptclient"):
        source = SOURCE_DIR / "examples" / example
        program = self.directory / source.stem
        self.run(compiler, *options, source, *self.flags(package), "-o", program)
        return program


@pytest.fixture
def toolchain(build, tmp_path):
    return Toolchain(build, tmp_path)
