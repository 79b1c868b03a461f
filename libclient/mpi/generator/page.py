"""Emits the manual's page on what each MPI function means for checkpointing."""

import itertools
import textwrap

from table import Entry

INTRODUCTION = """\
# MPI functions

<!-- Generated from libclient/mpi/functions.table: see libclient/mpi/generator/generate.py. -->

The layer wraps every function that its MPI exports, up to MPI 5. A large-count
form (`MPI_Send_c`) and a profiling name (`PMPI_Send`) behave like the function itself.

A program may link or import any of them. Only using a feature refuses a round or a snapshot, and
`ckptctl status` then names the rank and the call. A function of a newer MPI that is not on this
page is harmless if it only asks something. Any other runs, and refuses rounds from its first call
on; or it fails, if the layer cannot tell how to translate its handles.

Fortran programs reach the same wrappers through `mpif.h`, `use mpi` and `use mpi_f08`. On Open MPI
the layer replaces the MPI's bindings, under the names `mpi_send_`, `mpi_send__` and `MPI_SEND`.
Code compiled with `-fno-underscoring` bypasses them, and cannot run under `ckptctl exec` there.
Nor can code that uses Open MPI 6's `mpi_f08` module, which looks inside handles: `MPI_Init` names
the program or library, and ends the job.

The C++ bindings that MPI-3 removed (`MPI::Comm`) work too.
"""
WIDTH = 100


def emit_page(entries: dict[str, Entry]) -> str:
    sections = [INTRODUCTION]
    for topic, group in itertools.groupby(entries.items(), key=lambda item: item[1].topic):
        names = ", ".join(f"`{name}`" for name in sorted(name for name, _ in group))
        sections.append(
            f"## {topic.title}\n\n{textwrap.fill(topic.status, WIDTH)}\n\n"
            f"{textwrap.fill(names, WIDTH)}\n"
        )
    return "\n".join(sections)
