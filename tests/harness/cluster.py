"""
A fake cluster on this machine, made of namespaces, which needs no privileges.

Its nodes n1, n2, ... come into being when first named. Each has its own host name, network stack,
/dev/shm and /run/ckptd. They share the file system, a private /run and one set of process ids,
which are the ids that every method here takes and gives. Nothing outside can be reached, and
nothing inside outlives the cluster.
"""

import itertools
import os
import signal
import subprocess
import threading
import time
from pathlib import Path

from .build import HARNESS_DIR
from .job import Job
from .process import TIMEOUT_S, Process, wait_until

SYSTEM_SOCKET = "/run/ckptd/ckptd.sock"
RUNTIME_DIR = "/run/tmp/ckptd"
DISK = "/run/disk"
# Marks what a command starts, since daemons and remote ranks do not stay its descendants.
FAMILY_VARIABLE = "HARNESS_FAMILY"
FOREIGN_VARIABLES = ("CKPTD_", "OMPI_", "PRTE_", "PMIX_", "HYDRA_", "SLURM_", "UCX_")


class NamespacesUnavailable(Exception):
    pass


class Cluster:
    def __init__(self, build, directory):
        self.build = build
        self.directory = Path(directory)  # where commands start
        self.environment = {
            **{k: v for k, v in os.environ.items() if not k.startswith(FOREIGN_VARIABLES)},
            "PATH": f"{build.bin_dir}:{os.environ['PATH']}",
            "CKPTD_RUNTIME_DIR": RUNTIME_DIR,
            # Launchers name their files by host and process id, which other clusters use too.
            "TMPDIR": "/run/tmp",
            "OMP_NUM_THREADS": "1",
        }
        self._residents = {}
        self._families = {}
        self._family_numbers = itertools.count()
        self._lock = threading.Lock()
        self._start()

    def _start(self):
        as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
        namespaces = ["--net", "--ipc", "--mount", "--pid", "--mount-proc", "--fork",
                      "--kill-child"]
        self._init = subprocess.Popen(
            ["unshare", *as_root, *namespaces, HARNESS_DIR / "cluster-init"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        answer = self._init.stdout.readline().strip()
        if answer != "ready":
            self.close()
            raise NamespacesUnavailable(f"cannot make namespaces for a fake cluster: {answer}")
        self.proc = Path(f"/proc/{self._init.pid}/root/proc")
        self.add_nodes("n1")

    def close(self):
        """Ends every process in the cluster."""
        self._init.stdin.close()
        # Each nsenter must see its child die and reap it, or the namespace cannot end.
        for process in self._families:
            wait_until(process.has_ended_when_woken, f"the end of {process.command}")
            process.close()
        self._families.clear()
        self._init.wait(TIMEOUT_S)
        self._init.stdout.close()

    def _resident(self, node):
        with self._lock:
            if node not in self._residents:
                print(int(node.removeprefix("n")), file=self._init.stdin, flush=True)
                answer = self._init.stdout.readline().strip()
                if not answer.isdigit():
                    raise NamespacesUnavailable(f"cannot make the fake node {node}: {answer}")
                self._residents[node] = int(answer)
            return self._residents[node]

    def add_nodes(self, *nodes):
        """Only needed for nodes that a launcher started by spawn() will use."""
        for node in nodes:
            self._resident(node)

    def path(self, path, node="n1"):
        """Where the test finds a file that only the cluster sees, such as one under /run."""
        return self.proc / str(self._resident(node)) / "root" / str(path).lstrip("/")

    def _entry_command(self, node):
        namespaces = self.proc / str(self._resident(node)) / "ns"
        kinds = {"net": "net", "uts": "uts", "ipc": "ipc", "mount": "mnt", "pid": "pid"}
        command = ["nsenter", *(f"--{kind}={namespaces / file}" for kind, file in kinds.items())]
        if os.geteuid() != 0:
            command += [f"--user={namespaces / 'user'}", "--preserve-credentials"]
        return command

    def spawn(self, command, *, node="n1", env=None, cwd=None, kind=Process, **options):
        """Starts a command on a node. In `env`, a value of None unsets the variable."""
        cwd = cwd or self.directory
        family = next(self._family_numbers)
        variables = {**self.environment, "PWD": cwd, FAMILY_VARIABLE: family, **(env or {})}
        process = kind(
            command,
            wrapper=[*self._entry_command(node), "env", f"--chdir={cwd}"],
            env={name: str(value) for name, value in variables.items() if value is not None},
            **options,
        )
        self._families[process] = family
        return process

    def run(self, command, *, timeout=TIMEOUT_S, **options):
        """Runs a command to its end, and returns its Result whatever the exit status."""
        process = self.spawn(command, **options)
        result = process.wait(timeout)
        del self._families[process]
        process.close()
        return result

    def ckptctl(self, *arguments, **options):
        return self.run([self.build.ckptctl, *arguments], **options)

    def resize_disk(self, size):
        """Of the file system at DISK, which all nodes share."""
        self.run(["mount", "--options-mode=ignore", "-o", f"remount,size={size}", DISK]).check()

    def start_daemon(self, node="n1", socket=SYSTEM_SOCKET, arguments=(), **options):
        """At the default socket it is the node's system daemon, and jobs start no private one."""
        command = [self.build.ckptd, "--socket", socket, *arguments]
        daemon = self.spawn(command, node=node, **options)

        def answers():
            assert daemon.running, repr(daemon.so_far())
            return self.ckptctl("status", node=node, env={"CKPTD_SOCKET": socket}).returncode == 0

        wait_until(answers, f"the daemon at {socket} on {node}")
        return daemon

    def launch(self, mpi, command, *, ranks=2, hosts=None, name=None, options=(), bare=False,
               launcher_options=(), env=None, **spawn_options):
        """
        Starts `mpirun ckptctl exec OPTIONS -- COMMAND`, or `mpirun COMMAND` if `bare`. `hosts` maps
        nodes to counts of ranks; without it, `ranks` ranks run on n1. A first word that is the name
        of one of tests/programs/ stands for that program.
        """
        hosts = hosts or {"n1": ranks}
        self.add_nodes(*hosts)
        program, *arguments = command
        if mpi.program(program).is_file():
            program = mpi.program(program)
        naming = ["--name", name] if name else []
        prefix = [] if bare else [*self.build.exec_command, *naming, *options, "--"]
        job = self.spawn(
            [*mpi.launch_command(hosts), *launcher_options, *prefix, program, *arguments],
            node=next(iter(hosts)),
            env={**mpi.environment(), **(env or {})},
            kind=Job,
            **spawn_options,
        )
        job.place(self, name or Path(program).name, hosts)
        return job

    def _read_proc(self, pid, file):
        try:
            return (self.proc / str(pid) / file).read_bytes()
        except (FileNotFoundError, ProcessLookupError):
            return b""

    def _stat(self, pid):
        """The fields of /proc/PID/stat from the state on; none if the process has gone."""
        return self._read_proc(pid, "stat").rpartition(b")")[2].split()

    def _living(self):
        """Maps each process that has not exited to its parent."""

        def has_threads(stat):
            return stat[0] != b"Z" or int(stat[17]) > 1

        stats = {int(name): self._stat(name) for name in os.listdir(self.proc) if name.isdigit()}
        return {pid: int(stat[1]) for pid, stat in stats.items() if stat and has_threads(stat)}

    def pids_named(self, name, node=None):
        """The living processes with this command name, on one node or on any."""

        def is_on_node(pid):
            try:
                return (self.proc / str(pid) / "ns" / "uts").samefile(
                    self.proc / str(self._resident(node)) / "ns" / "uts"
                )
            except (FileNotFoundError, ProcessLookupError):
                return False

        wanted = name.encode()[:15] + b"\n"
        named = [pid for pid in self._living() if self._read_proc(pid, "comm") == wanted]
        return sorted(pid for pid in named if node is None or is_on_node(pid))

    def pids_with_variable(self, pids, assignment):
        """Those that were started with NAME=VALUE in their environment."""
        return [pid for pid in pids
                if assignment.encode() in self._read_proc(pid, "environ").split(b"\0")]

    def pids_of(self, process):
        """The living processes that a command from spawn() or launch() consists of."""
        mark = f"{FAMILY_VARIABLE}={self._families[process]}"
        parents = self._living()
        family = set(self.pids_with_variable(parents, mark))
        while children := {pid for pid in parents if parents[pid] in family} - family:
            family |= children
        return sorted(family)

    def send_signal(self, pids, number):
        for pid in pids:
            try:
                handle = os.open(self.proc / str(pid), os.O_RDONLY)
                try:
                    signal.pidfd_send_signal(handle, number)
                finally:
                    os.close(handle)
            except (FileNotFoundError, ProcessLookupError):
                pass

    def freeze(self, pid):
        """Returns once every thread has stopped, which is some time after the signal."""
        self.send_signal([pid], signal.SIGSTOP)
        threads = os.listdir(self.proc / str(pid) / "task")
        wait_until(lambda: all(self._stat(tid)[:1] in ([b"T"], []) for tid in threads), "a stop")

    def kill(self, process):
        """SIGKILL for a command and all that it started, on every node."""

        def is_gone():
            pids = self.pids_of(process)
            self.send_signal(pids, signal.SIGKILL)
            return process.has_ended_when_woken() and not pids

        wait_until(is_gone, f"the end of {process.command}")
        return process.wait()

    def cpu_seconds(self, pid):
        """User and system time of all the threads of a process, in steps of a clock tick."""
        user_ticks, system_ticks = self._stat(pid)[11:13]
        return (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK")

    def cpu_share(self, pids, seconds=1.0):
        """The share of one processor that these processes use together, over the next while."""

        def used_ns():
            threads = [task for pid in pids for task in (self.proc / str(pid) / "task").iterdir()]
            return sum(int((task / "schedstat").read_text().split()[0]) for task in threads)

        before_ns = used_ns()
        time.sleep(seconds)
        return (used_ns() - before_ns) / 1e9 / seconds

    def resident_bytes(self, pid):
        return int(self._read_proc(pid, "statm").split()[1]) * os.sysconf("SC_PAGE_SIZE")

    def descriptor_count(self, pid):
        return len(os.listdir(self.proc / str(pid) / "fd"))

    def transcript(self):
        """What the background commands have printed, for the report of a failed test."""
        return "\n".join(repr(process.so_far()) for process in self._families)
