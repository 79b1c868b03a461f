"""Fixtures for the tests of ckptctl that need no cluster."""

import os

import pytest

from harness import Process
from harness.cluster import FOREIGN_VARIABLES


@pytest.fixture
def run(tmp_path):
    """Runs a command in tmp_path, where it can reach no daemon of this machine."""

    def run_command(command, env=None):
        variables = {k: v for k, v in os.environ.items() if not k.startswith(FOREIGN_VARIABLES)}
        variables["CKPTD_SOCKET"] = str(tmp_path / "none")
        process = Process(command, cwd=tmp_path, env={**variables, **(env or {})})
        result = process.wait()
        process.close()
        return result

    return run_command


@pytest.fixture
def ckptctl(run, build):
    return lambda *words, **options: run([build.ckptctl, *words], **options)
