"""What one MPI offers: the functions that its header declares and its library exports."""

import re
import subprocess
from dataclasses import dataclass

HEADER = """
#include <mpi.h>
#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif
"""
STRING = r'"(?:[^"\\]|\\.)*"'
ATTRIBUTE = rf'__attribute__\s*\(\((?:[^()"]|{STRING}|\((?:[^()"]|{STRING})*\))*\)\)'
PROTOTYPE = r"(\w+)\s+(MPIX?_\w+)\s*\(([^;{]*)\)\s*;"
PARAMETER = r"(?P<const>const )?(?P<type>\w+) ?(?P<stars>[* ]*)(?P<name>\w+) ?(?P<array>(\[\d*\])*)"

# From a handle's type to its member in `union real_handle`.
HANDLE_TYPES = {
    "MPI_Comm": "comm",
    "MPI_Datatype": "datatype",
    "MPI_Errhandler": "errhandler",
    "MPI_File": "file",
    "MPI_Group": "group",
    "MPI_Info": "info",
    "MPI_Message": "message",
    "MPI_Op": "op",
    "MPI_Request": "request",
    "MPI_Session": "session",
    "MPI_Win": "win",
}
# MPICH's variables that hold a constant.
POINTER_CONSTANTS = ("MPI_UNWEIGHTED", "MPI_WEIGHTS_EMPTY", "MPI_T_PVAR_ALL_HANDLES")


@dataclass(frozen=True)
class Parameter:
    declaration: str
    name: str
    type: str
    stars: int
    is_array: bool
    is_const: bool

    @property
    def is_value(self) -> bool:
        return self.stars == 0 and not self.is_array

    @property
    def is_pointer(self) -> bool:
        return self.stars == 1 and not self.is_array

    @property
    def handle(self) -> str:
        """The kind of handle that it is, points at or is an array of; else empty."""
        return HANDLE_TYPES.get(self.type, "")


@dataclass(frozen=True)
class Function:
    name: str
    result: str
    parameters: tuple[Parameter, ...]
    is_variadic: bool
    has_profiling_name: bool
    # If not, it has no parameters here, and these are the header's own words for them.
    unparsed: str = ""

    @property
    def is_understood(self) -> bool:
        return not self.unparsed

    @property
    def member(self) -> str:
        """Its name in the dispatch table."""
        return self.name.removeprefix("MPI").removeprefix("_")

    @property
    def parameter_list(self) -> str:
        declarations = [parameter.declaration for parameter in self.parameters]
        return self.unparsed or ", ".join(declarations + ["..."] * self.is_variadic) or "void"


@dataclass(frozen=True)
class Interface:
    functions: list[Function]
    predefined_objects: list[str]
    pointer_constants: list[str]


def parse_parameter(declaration: str) -> Parameter:
    match = re.fullmatch(PARAMETER, declaration)
    if not match:
        raise ValueError(f"cannot parse the parameter '{declaration}' in mpi.h")
    return Parameter(
        declaration=declaration,
        name=match["name"],
        type=match["type"],
        stars=match["stars"].count("*"),
        is_array=bool(match["array"]),
        is_const=bool(match["const"]),
    )


def parse_function(match: re.Match[str], exports: set[str]) -> Function:
    # A wrapper has a variable of its own called "result".
    parameters = re.sub(r"\bresult\b", "relation", match[3])
    declarations = [" ".join(text.split()) for text in parameters.split(",")]
    named = [text for text in declarations if text not in ("void", "...")]
    is_understood = all(re.fullmatch(PARAMETER, text) for text in named)
    return Function(
        name=match[2],
        result=match[1],
        parameters=tuple(map(parse_parameter, named)) if is_understood else (),
        is_variadic="..." in declarations,
        has_profiling_name="P" + match[2] in exports,
        unparsed="" if is_understood else " ".join(parameters.split()),
    )


def output_of(command: list[str], text: str = "") -> str:
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def read_interface(compiler: list[str], library: str) -> Interface:
    source = output_of([*compiler, "-E", "-P", "-x", "c", "-"], HEADER)
    source = re.sub(ATTRIBUTE, "", source)
    symbols = output_of(["nm", "--dynamic", "--defined-only", library])
    exports = {line.split()[-1].partition("@")[0] for line in symbols.splitlines()}

    prototypes = {match[2]: match for match in re.finditer(PROTOTYPE, source)}
    objects = set(re.findall(r"extern struct ompi_predefined_\w+ (\w+)\s*;", source))
    names = sorted(prototypes.keys() & exports)
    return Interface(
        functions=[parse_function(prototypes[name], exports) for name in names],
        # Open MPI 6 keeps them in a library beneath this one.
        predefined_objects=sorted(objects),
        pointer_constants=[name for name in POINTER_CONSTANTS if name in exports],
    )
