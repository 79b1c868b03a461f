"""Fixtures for the tests of the daemon alone, with the tests playing its ranks and its tools."""

import contextlib
import os
import tempfile
from pathlib import Path

import pytest

from harness import Process

from daemons import Daemon, NodeDaemon, clean_environment


@pytest.fixture
def place():
    """A directory that other users can enter, with a path short enough for a socket."""
    with tempfile.TemporaryDirectory(prefix="ckptd-test-") as directory:
        os.chmod(directory, 0o755)
        yield Path(directory)


@pytest.fixture
def make_daemon(build, place):
    """Makes a daemon with the given settings, and does not start it."""
    with contextlib.ExitStack() as stack:

        def make(**settings):
            daemon = Daemon(build, place, **settings)
            stack.callback(daemon.stop)
            return daemon

        yield make


@pytest.fixture
def daemon(make_daemon):
    return make_daemon().start()


@pytest.fixture
def start_node(cluster, place):
    with contextlib.ExitStack() as stack:

        def start(host, **settings):
            daemon = NodeDaemon(cluster, place, host, **settings)
            stack.callback(daemon.stop)
            return daemon.start()

        yield start


@pytest.fixture
def run(place):
    def run_command(*command, env=None, **options):
        process = Process(command, cwd=place, env=clean_environment(**(env or {})), **options)
        result = process.wait()
        process.close()
        return result

    return run_command
