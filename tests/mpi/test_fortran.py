"""Fortran's three bindings."""

import re
import subprocess

import pytest

from harness.pauses import Pauses, bare_transcripts
from restart.run import Run
from rounds import TWO_NODES, run_expected_round

# `use mpi` calls the same entry points as mpif.h, but for a few second names.
BINDINGS = ["mpif_h", pytest.param("mpi", marks=pytest.mark.soak), "mpi_f08"]

ONLY_COMPUTE = r"(?i)[po]?mpi_(aint_add|aint_diff|f_sync_reg|sizeof_\w+?)(_|__|_f|_f08)?"
# What Open MPI's Fortran libraries may export and the layer not.
HARMLESS_EXPORTS = [
    ONLY_COMPUTE,
    r"__mpi_(types|f08_types|f08_callbacks)_MOD_\w+",
    r"mpiext_\w+_dummy|_init|_fini",
    # The mpi_f08 module, which goes through what its library imports.
    r"p?mpix?_\w+_f08_|p?ompi_buffer_detach_f08",
    # Names without an underscore. See FORTRAN_NAMES in libclient/mpi/fortran/binding.h.
    r"p?mpix?_\w*[a-z0-9]",
    # Open MPI 6 has misspelt these, so no compiler asks for them.
    r"P?MPI_(Comm|Session)_detach_buffer_|P?MPI_REQUEST_STATUS_GET_ANY",
    r"ompi_intercept_extra_state_t_class",  # no function
]
# What those that still run may import from the MPI, and the layer not export.
HARMLESS_IMPORTS = [
    ONLY_COMPUTE,
    r"MPI_(F|F08)_STATUS(ES)?_IGNORE|MPI_UNWEIGHTED|MPI_WEIGHTS_EMPTY",
    r"MPIR_fortran_(true|false)",  # the values of a LOGICAL
]


def program(mpi, binding):
    if not mpi.program(f"fortran_{binding}").exists():
        pytest.skip(f"this build found no Fortran compiler for {mpi.name}")
    return f"fortran_{binding}"


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def symbols(library, kinds):
    lines = map(str.split, output_of("nm", "--dynamic", library).splitlines())
    return {fields[-1] for fields in lines if fields[-2] in kinds}


def fortran_libraries(mpi):
    """The one for mpif.h, and the one for mpi_f08, which in MPICH is the same."""
    needed = output_of("ldd", mpi.program(program(mpi, "mpi_f08")))
    return [re.search(rf"lib(mpichfort|mpifort|mpi_{name})\S* => (\S+)", needed)[2]
            for name in ("mpifh", "usempif08")]


def has_refused_f08(mpi):
    """Open MPI 6 is the first to have the large counts."""
    return mpi.family == "openmpi" and "PMPI_Send_c" in symbols(fortran_libraries(mpi)[1], "U")


def layer_exports(build, mpi):
    return symbols(build.lib_dir / f"libckptclient-{mpi.name}.so", "TW")


def unexplained(names, patterns):
    return sorted(name for name in names if not any(re.fullmatch(p, name) for p in patterns))


@pytest.mark.mpis("openmpi", "openmpi5")
def test_every_entry_point_is_the_layers_or_harmless(build, mpi):
    exported, of_f08 = (symbols(library, "TW") for library in fortran_libraries(mpi))
    assert {"mpi_send_", "ompi_send_f"} <= exported
    if not has_refused_f08(mpi):
        assert "mpi_send_f08_" in of_f08
        exported |= of_f08
    assert unexplained(exported - layer_exports(build, mpi), HARMLESS_EXPORTS) == []


def test_the_bindings_that_remain_call_only_the_layer(build, mpi):
    if has_refused_f08(mpi):
        pytest.skip("none remain, since this mpi_f08 module is refused")
    imported = {name for name in symbols(fortran_libraries(mpi)[1], "U")
                if re.match(r"(?i)[po]?mpi|opal", name)}
    assert len(imported) > 300
    assert unexplained(imported - layer_exports(build, mpi), HARMLESS_IMPORTS) == []


def test_no_name_of_a_c_library_is_taken(build, mpi):
    assert not {"mpi_init", "mpi_initialized", "mpi_comm_rank"} & layer_exports(build, mpi)


@pytest.mark.parametrize("binding", BINDINGS)
def test_a_program_cannot_tell_rounds_or_restarts(cluster, mpi, scale, tmp_path, binding):
    command = [program(mpi, binding)]
    if binding == "mpi_f08" and has_refused_f08(mpi):
        error = cluster.launch(mpi, command, ranks=1).wait().check(1).stderr
        assert "fortran_mpi_f08 calls the mpi_f08 module of Open MPI 6" in error
        return
    expected = bare_transcripts(cluster, mpi, command, tmp_path / "bare", TWO_NODES)
    pauses = Pauses(tmp_path / "pauses")
    run = Run(cluster, mpi, command, ranks=4, env=pauses.environment,
              placements=[("n1", "n2"), ("n3", "n1")]).start()
    restarts_left = scale(1, 100)
    while pause := pauses.next(run.job):
        report = run_expected_round(run.job, pause)
        if pause.outcome == "ok" and restarts_left > 0:
            restarts_left -= 1
            run.crash()
            run.resume(report["snapshot"])
    assert sorted(run.job.finish().splitlines()) == [f"rank {rank} finished" for rank in range(4)]
    assert pauses.transcripts() == expected


@pytest.mark.mpis("openmpi")
def test_spawned_processes_get_their_arguments(cluster, mpi):
    job = cluster.launch(mpi, [program(mpi, "mpif_h"), "spawn"], hosts={"n1": 1},
                         env={"OMPI_MCA_rmaps_base_oversubscribe": "1",
                              "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe"})
    assert job.finish().splitlines() == ["<one><two words>", "<one><two words>", "<three>"]
