"""A real Slurm on a fake cluster: its own munge, a controller on a login node, and three nodes."""

import os
import shutil

from .process import wait_until

LOGIN_NODE = "n4"
COMPUTE_NODES = ("n1", "n2", "n3")
HOME = "/run/slurm"
SEARCH_PATH = f"{os.environ['PATH']}:/usr/sbin"

CONFIGURATION = f"""
ClusterName=fake
SlurmctldHost={LOGIN_NODE}
SlurmUser=root
AuthType=auth/munge
# A requeued job waits for its credential to expire.
AuthInfo=socket={HOME}/munge,cred_expire=5
StateSaveLocation={HOME}/state
SlurmctldPidFile={HOME}/controller.pid
SlurmdPidFile={HOME}/%n.pid
SlurmdSpoolDir={HOME}/%n
TmpFS={HOME}/%n
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1
NodeName={",".join(COMPUTE_NODES)} CPUs=4
PartitionName=all Nodes=ALL Default=YES MaxTime=INFINITE
"""


def is_installed():
    return all(shutil.which(name, path=SEARCH_PATH) for name in ("munged", "slurmctld", "slurmd"))


class Slurm:
    def __init__(self, cluster, mpi):
        self.cluster = cluster
        cluster.add_nodes(LOGIN_NODE, *COMPUTE_NODES)
        cluster.environment.update(mpi.environment(), SLURM_CONF=f"{HOME}/slurm.conf")
        home = cluster.path(HOME)
        for name in ("state", *COMPUTE_NODES):
            (home / name).mkdir(parents=True)
        (home / "slurm.conf").write_text(CONFIGURATION)
        (home / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        (home / "key").touch(0o600)
        (home / "key").write_bytes(os.urandom(128))

        files = [f"--{kind}-file={HOME}/{kind}" for kind in ("key", "pid", "seed")]
        self._start(LOGIN_NODE, "munged", "--foreground", f"--socket={HOME}/munge", *files)
        wait_until((home / "munge").exists, "munge")
        self._start(LOGIN_NODE, "slurmctld", "-D").wait_for_output("Running as primary controller")
        for node in COMPUTE_NODES:
            self._start(node, "slurmd", "-D")
        wait_until(lambda: self.ask("sinfo", "--noheader", "--format=%t %D") == "idle 3", "nodes")

    def _start(self, node, program, *arguments):
        return self.cluster.spawn([shutil.which(program, path=SEARCH_PATH), *arguments], node=node)

    def ask(self, *command):
        """Runs a command on the login node, and returns what it printed."""
        return self.cluster.run(command, node=LOGIN_NODE).check().stdout.strip()

    def submit(self, *arguments):
        return self.ask("sbatch", "--parsable", *arguments)

    def field(self, job, name):
        return self.ask("squeue", "--noheader", "--states=all", f"--jobs={job}", f"--Format={name}")

    def wait_for_end(self, job, timeout=120):
        """Returns its final state."""

        def final_state():
            state = self.field(job, "State")
            return state not in ("PENDING", "RUNNING", "COMPLETING", "REQUEUED") and state

        return wait_until(final_state, f"the end of Slurm job {job}", timeout, interval=0.2)
