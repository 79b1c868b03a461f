"""The build under test: its installation, its MPIs and its test programs."""

import configparser
from dataclasses import dataclass, replace
from pathlib import Path

HARNESS_DIR = Path(__file__).resolve().parent
SOURCE_DIR = HARNESS_DIR.parent.parent


@dataclass(frozen=True)
class Mpi:
    name: str  # as in libckptclient-NAME.so
    family: str  # "openmpi" or "mpich", by its launcher
    mpicc: Path
    build_dir: Path
    # For programs that run with another installation than the one that they were built with.
    launcher_path: Path = None
    variables: tuple = ()

    def program(self, name):
        """One of tests/programs/, as built for this MPI."""
        return self.build_dir / "tests" / "programs" / self.name / name

    @property
    def launcher(self):
        if self.launcher_path:
            return self.launcher_path
        debian_name = self.mpicc.with_name(f"mpirun.{self.family}")
        return debian_name if debian_name.exists() else self.mpicc.with_name("mpirun")

    def launch_command(self, hosts):
        """The launcher and its options, for a map from node to count of ranks."""
        placement = ",".join(f"{node}:{count}" for node, count in hosts.items())
        if self.family == "mpich" and len(hosts) == 1:  # Intel's launcher misreads a lone count
            placement, = hosts
        host_option = "-hosts" if self.family == "mpich" else "--host"
        return [self.launcher, host_option, placement, "-n", sum(hosts.values())]

    def environment(self):
        """What makes this MPI work on fake nodes, with more ranks than cores."""
        remote_shell = HARNESS_DIR / "cluster-rsh"
        if self.family == "mpich":
            return {
                "HYDRA_LAUNCHER": "rsh",
                "HYDRA_LAUNCHER_EXEC": remote_shell,
                "LD_PRELOAD": self.build_dir / "tests" / "programs" / "libyield.so",
                # Shared memory even between nodes: over TCP, MPICH 4.0 itself often hangs in
                # MPI_Finalize, where one rank stops making progress while another disconnects.
                "UCX_TLS": "self,sm",
                **dict(self.variables),
            }
        return {
            "OMPI_ALLOW_RUN_AS_ROOT": "1",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
            "OMPI_MCA_plm_rsh_agent": remote_shell,
            "PRTE_MCA_plm_ssh_agent": remote_shell,
            "OMPI_MCA_hwloc_base_binding_policy": "none",
            "PRTE_MCA_hwloc_default_binding_policy": "none",
            "OMPI_MCA_mpi_yield_when_idle": "1",
            # Probing for fast networks takes longer than most tests.
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_btl": "^ofi,openib,uct",
            "OMPI_MCA_osc": "^ucx",
            "OMPI_MCA_btl_tcp_if_include": "eth0",  # Open MPI 6 finds no way by itself
            # Open MPI 5's collectives between nodes gather in the wrong order when a communicator's
            # ranks are shuffled.
            "OMPI_MCA_coll": "^han",
        }


class Build:
    def __init__(self, directory, sanitized_directory=None):
        """A sanitized build has no layers, so it supplies only ckptd and ckptctl."""
        self.directory = Path(directory).resolve()
        description = configparser.ConfigParser(interpolation=None)
        if not description.read(self.directory / "tests" / "harness" / "build.ini"):
            raise FileNotFoundError(
                f"{self.directory} is not a build with tests; `tools/dev build` makes one"
            )
        self.prefix = Path(description["installation"]["prefix"])
        self.bin_dir = Path(description["installation"]["bin_dir"])
        self.lib_dir = Path(description["installation"]["lib_dir"])
        self.sanitized = sanitized_directory is not None
        programs_dir = Build(sanitized_directory).bin_dir if self.sanitized else self.bin_dir
        self.ckptctl = programs_dir / "ckptctl"
        self.ckptd = programs_dir / "ckptd"
        self.exec_command = [self.bin_dir / "ckptctl", "exec"]
        self.mpis = {}
        for name, value in description["mpis"].items():
            family, mpicc = value.split(" ", 1)
            self.mpis[name] = Mpi(name, family.replace("abi", "mpich"), Path(mpicc), self.directory)

    def stand_in_for_mpich(self, name, runtime=None):
        """Leaves only that MPI, where tests ask for MPICH. `runtime` is another's prefix."""
        mpi = self.mpis[name]
        # Over UCX, later MPICHs hang now and then between fake nodes, with or without ckptd.
        variables = {"MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "tcp"}
        if runtime:
            mpi = replace(mpi, launcher_path=Path(runtime, "bin", "mpiexec"))
            variables |= {
                "LD_LIBRARY_PATH": Path(runtime, "lib"),
                "I_MPI_ROOT": runtime,
                "I_MPI_PIN": "off",
                "I_MPI_HYDRA_BOOTSTRAP": "rsh",
                "I_MPI_HYDRA_BOOTSTRAP_EXEC": HARNESS_DIR / "cluster-rsh",
                # So that a large send waits for its receive, as some cases need.
                "I_MPI_FABRICS": "ofi",
                "FI_TCP_MAX_SAVED_SIZE": "65536",
            }
        lines = (SOURCE_DIR / "tests" / "lab" / "bare-faults.txt").read_text().splitlines()
        faults = [line.split()[0] for line in lines
                  if not line.startswith("#") and Path(runtime or name).name in line.split()[1:]]
        variables["TEST_LEFT_OUT"] = f",{','.join(faults)},"
        self.mpis = {"mpich": replace(mpi, variables=tuple(variables.items()))}
