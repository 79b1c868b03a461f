"""Every function that an MPI exports is wrapped, classified and documented."""

import re
import subprocess
import sys

from harness.build import SOURCE_DIR

PAGE = SOURCE_DIR / "docs" / "mpi-functions.md"
# Names in capitals are Fortran's predefined callbacks, which take no part in communication.
C_FUNCTION = re.compile(r"P?MPIX?_\w*[a-z]\w*")


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def exported_functions(library):
    symbols = map(str.split, output_of("nm", "--dynamic", "--defined-only", library).splitlines())
    return {name for _, kind, name in symbols if kind in "TW" and C_FUNCTION.fullmatch(name)}


def functions_of_the_bare(mpi):
    library = re.search(r"libmpi(ch)?\.so\S* => (\S+)", output_of("ldd", mpi.program("idle")))[2]
    functions = exported_functions(library)
    assert {"MPI_Send", "PMPI_Send", "MPI_File_open"} <= functions
    return functions


def test_every_function_is_wrapped(build, mpi):
    wrapped = exported_functions(build.lib_dir / f"libckptclient-{mpi.name}.so")
    assert sorted(functions_of_the_bare(mpi) - wrapped) == []


def test_every_function_is_classified(mpi):
    listed = set(re.findall(r"`(MPIX?_\w+)`", PAGE.read_text()))
    names = {name.removeprefix("P").removesuffix("_c") for name in functions_of_the_bare(mpi)}
    assert sorted(names - listed) == []


def test_the_manuals_page_is_what_the_table_generates():
    generator = SOURCE_DIR / "libclient" / "mpi" / "generator" / "generate.py"
    assert PAGE.read_text() == output_of(sys.executable, "-B", generator, "page")
