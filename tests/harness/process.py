"""A command that runs in the background, and waits that always end."""

import fcntl
import json
import os
import select
import shlex
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from typing import Optional

# Far above what any healthy step takes on a loaded machine: it only turns a hang into a failure.
TIMEOUT_S = int(os.environ.get("HARNESS_TIMEOUT_S", 60))


def wait_until(condition, what, timeout=TIMEOUT_S, interval=0.01):
    """Returns the first true value of condition(). `what` ends the phrase "waited for"."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(interval)
    return value


def _tail(text, limit=6000):
    return text if len(text) <= limit else "[...]" + text[-limit:]


@dataclass
class Result:
    command: str
    returncode: Optional[int]  # None while it runs; negative for a signal
    stdout: str
    stderr: str

    def __repr__(self):
        state = "still running" if self.returncode is None else f"exit status {self.returncode}"
        return (
            f"$ {self.command}\n{state}\n"
            f"--- stdout\n{_tail(self.stdout)}\n--- stderr\n{_tail(self.stderr)}"
        )

    def check(self, returncode=0):
        if self.returncode != returncode:
            raise AssertionError(f"expected exit status {returncode}\n{self!r}")
        return self

    @property
    def json(self):
        try:
            return json.loads(self.stdout)
        except json.JSONDecodeError as error:
            raise AssertionError(f"the output is not JSON: {error}\n{self!r}") from None


def _read(file):
    content = os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0)
    return content.decode(errors="surrogateescape")


def _open_log():
    """As by `>>`, so that it gets only its own launch's output. The mode alone does not do that."""
    file = tempfile.TemporaryFile("a+b")
    fcntl.fcntl(file, fcntl.F_SETFL, os.O_APPEND)
    return file


class Process:
    """Its output goes to files, so that it never blocks on a full pipe."""

    def __init__(self, command, *, wrapper=(), stdin=subprocess.DEVNULL, **popen_options):
        words = [str(word) for word in command]
        self.command = shlex.join(words)
        self._stdout = _open_log()
        self._stderr = _open_log()
        self.popen = subprocess.Popen(
            [*map(str, wrapper), *words],
            stdin=stdin,
            stdout=self._stdout,
            stderr=self._stderr,
            start_new_session=True,
            **popen_options,
        )
        self._exit_event = os.pidfd_open(self.popen.pid)

    @property
    def stdout(self):
        return _read(self._stdout)

    @property
    def stderr(self):
        return _read(self._stderr)

    @property
    def running(self):
        return self.popen.poll() is None

    def so_far(self):
        return Result(self.command, self.popen.poll(), self.stdout, self.stderr)

    def ends_within(self, timeout):
        watch = select.poll()
        watch.register(self._exit_event, select.POLLIN)
        return bool(watch.poll(timeout * 1000))

    def has_ended_when_woken(self):
        """nsenter stops when its child does, and then has to be woken to see the child die."""
        self.popen.send_signal(signal.SIGCONT)
        return self.ends_within(0.01)

    def wake(self):
        """Returns once nsenter has passed its SIGCONT on to its child, and waits for that again."""

        def is_waiting():
            if self.has_ended_when_woken():
                return True
            with open(f"/proc/{self.popen.pid}/stat") as stat:
                return stat.read().rpartition(")")[2].split()[0] == "S"

        wait_until(is_waiting, f"{self.command} to wake")

    def wait(self, timeout=TIMEOUT_S):
        if not self.ends_within(timeout):
            raise AssertionError(f"still running after {timeout} s\n{self.so_far()!r}")
        self.popen.wait()
        return self.so_far()

    def finish(self, timeout=TIMEOUT_S):
        """Waits for exit status 0, and returns the standard output."""
        return self.wait(timeout).check().stdout

    def wait_for_output(self, text, count=1, timeout=TIMEOUT_S):
        """Waits until `text` has come `count` times, on either stream."""

        def has_come():
            now = self.so_far()
            if (now.stdout + now.stderr).count(text) >= count:
                return True
            assert now.returncode is None, f"it ended without printing {text!r}\n{now!r}"
            return False

        wait_until(has_come, f"{text!r} from {self.command}", timeout)

    def close(self):
        """For a process that has ended."""
        self.popen.wait()
        if self.popen.stdin:
            self.popen.stdin.close()
        os.close(self._exit_event)
        self._stdout.close()
        self._stderr.close()
