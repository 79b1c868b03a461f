"""
Checks the layout that docs/architecture.md describes: includes point one way, no folder is a heap,
and the code inside a user's process never uses the allocations that abort.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePath

MAX_SOURCES = 15
SOURCE_SUFFIXES = {".c", ".cc", ".py", ".f90"}
INCLUDING_SUFFIXES = {".c", ".cc", ".h"}

# Each list runs from the bottom up: a folder may include itself and those before it.
SHARED = ["common", "common/values", "common/settings", "proto"]
STORE = [
    "libclient/include",
    "libclient/platform",
    "libclient/platform/watch",
    "libclient/store",
    "libclient/tier",
    "libclient/journal/core",
    "libclient/journal/recording",
    "libclient/journal/rollback",
    "libclient/launch",
    "libclient/steps",
]
RANK = [
    "libclient/hooks/places",
    "libclient/hooks",
    "libclient/hooks/transfers",
    "libclient/hooks/commands",
    "libclient/participant",
    "libclient/rank/split",
    "libclient/rank/gate",
    "libclient/rank/agent",
    "libclient/resources/core",
    "libclient/resources/files",
    "libclient/resources/descriptors",
    "libclient/resources/channels",
    "libclient/resources/memory",
    "libclient/resources/segments",
    "libclient/resources/process",
    "libclient/resources",
    "libclient/checkpoint/core",
    "libclient/checkpoint/image",
    "libclient/checkpoint/regions",
    "libclient/checkpoint",
    "libclient/mpi/core",
    "libclient/mpi/objects",
    "libclient/mpi/requests",
    "libclient/mpi/collectives",
    "libclient/mpi/p2p",
    "libclient/mpi/windows",
    "libclient/mpi/drain",
    "libclient/mpi",
    "libclient/mpi/fortran",
    "libclient/mpi/cxx",
    "libclient/profile",
    "libclient/api",
    "libclient/pmix",
    "libclient/serial",
    "libclient/annotations",
    "libclient/restorer",
    "libclient/heartbeat",
    "libclient/mover",
    "libclient/sweeper",
]
DAEMON = [
    "daemon/core/base",
    "daemon/core/node",
    "daemon/core/coordinator",
    "daemon/core",
    "daemon/config",
    "daemon/io",
    "daemon/link",
    "daemon",
]
CKPTCTL = [
    "tools/ckptctl/cli",
    "tools/ckptctl/report",
    "tools/ckptctl/system",
    "tools/ckptctl/client",
    "tools/ckptctl/jobs",
    "tools/ckptctl/keeper",
    "tools/ckptctl/commands",
    "tools/ckptctl/doctor",
    "tools/ckptctl",
]
EXPORTER = [
    "tools/exporter/core",
    "tools/exporter/sinks",
    "tools/exporter/prometheus",
    "tools/exporter",
]
PROGRAMS = [SHARED + STORE + RANK, SHARED + DAEMON, SHARED + STORE + CKPTCTL, SHARED + EXPORTER]
# What differs by processor counts as part of the folder around it.
PROCESSOR_FOLDERS = {"aarch64", "x86_64"}
UNORDERED = ("tests/", "examples/")

OWN_PROGRAMS = {"libclient/restorer", "libclient/mover"}
ABORTING_HEADER = PurePath("common/must.h")
INCLUDE = re.compile(r'^\s*#\s*include\s+"([^"]+/[^"]+)"', re.MULTILINE)


def folder_of(path: PurePath) -> str:
    return str(path.parent.parent if path.parent.name in PROCESSOR_FOLDERS else path.parent)


def allowed_folders(folder: str) -> list[str]:
    """What a file in the folder may include. Empty for a folder that has no place."""
    for order in PROGRAMS:
        if folder in order:
            return order[: order.index(folder) + 1]
    return []


def runs_in_users_process(folder: str) -> bool:
    """The restorer counts as a program of ours: until it has restored, there is nothing to lose."""
    return folder in SHARED + STORE + RANK and folder not in OWN_PROGRAMS


def include_faults(path: PurePath, text: str, sources: set[PurePath]) -> Iterator[str]:
    folder = folder_of(path)
    allowed = allowed_folders(folder)
    if not allowed:
        yield f"{path}: {folder}/ has no place in the order of folders"
        return
    for header in map(PurePath, INCLUDE.findall(text)):
        is_generated = header not in sources
        if not is_generated and folder_of(header) not in allowed:
            yield f"{path}: includes {header}, which is not below {folder}/"
        is_own_header = path.with_suffix(".h") == header
        if header == ABORTING_HEADER and runs_in_users_process(folder) and not is_own_header:
            yield f"{path}: includes {header}, which would abort the user's program"


def heap_faults(paths: list[PurePath]) -> Iterator[str]:
    sources = Counter(path.parent for path in paths if path.suffix in SOURCE_SUFFIXES)
    for folder, count in sorted(sources.items()):
        if count > MAX_SOURCES:
            yield f"{folder}/: {count} source files, where {MAX_SOURCES} are the most"


def main(arguments: list[str]) -> int:
    paths = [PurePath(argument) for argument in arguments]
    faults = list(heap_faults(paths))
    for path in paths:
        if path.suffix in INCLUDING_SUFFIXES and not str(path).startswith(UNORDERED):
            with open(path, encoding="utf-8") as file:
                faults += include_faults(path, file.read(), set(paths))
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
