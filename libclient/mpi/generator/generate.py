"""Generates the MPI layer's wrappers and dispatch table for one MPI, or the manual's page on them.

    generate.py layer LIBRARY SOURCE HEADER -- COMPILER [OPTION...]
    generate.py fortran LIBRARY SOURCE -- COMPILER [OPTION...]
    generate.py page > docs/mpi-functions.md
"""

import argparse
import sys
from pathlib import Path

from fortran import emit_bindings
from interface import Interface, read_interface
from page import emit_page
from table import Entry, TableError, find_entry, read_table
from unknown import HARMLESS, guess_entry
from wrappers import emit_wrapper, wrapper_name

TABLE = Path(__file__).resolve().parent.parent / "functions.table"
NOTICE = "/* Generated from libclient/mpi/functions.table and the MPI's header. */\n"


def emit_dispatch_header(interface: Interface) -> str:
    members = "".join(
        f"    {function.result} (*{function.member})({function.parameter_list});\n"
        for function in interface.functions
    )
    return f"{NOTICE}#pragma once\n\nstruct dispatch {{\n{members}}};\n"


def emit_dispatch_tables(interface: Interface) -> str:
    functions = "".join(
        f'    {{"{"P" * function.has_profiling_name}{function.name}", '
        f"offsetof(struct dispatch, {function.member}), "
        f"(any_function *){wrapper_name(function)}}},\n"
        for function in interface.functions
    )
    constants = "".join(f'    {{"{name}", false}},\n' for name in interface.predefined_objects)
    constants += "".join(f'    {{"{name}", true}},\n' for name in interface.pointer_constants)
    return (
        f"const struct dispatch_function dispatch_functions[] = {{\n{functions}    {{0}},\n}};\n\n"
        f"const struct dispatch_constant dispatch_constants[] = {{\n{constants}    {{0}},\n}};\n"
    )


def write_layer(
    entries: dict[str, Entry], interface: Interface, source: Path, header: Path
) -> None:
    wrappers = []
    unclassified = []
    for function in interface.functions:
        entry = find_entry(entries, function.name)
        if not entry or not function.is_understood:
            entry = guess_entry(function)
            unclassified += [function.name] * (entry is not HARMLESS)
        wrappers.append(emit_wrapper(function, entry))
    if unclassified:
        print("warning: these will refuse rounds or fail, because functions.table lacks them:",
              *unclassified, file=sys.stderr)

    parts = [NOTICE + '#include "libclient/mpi/wrapper.h"\n', *wrappers,
             emit_dispatch_tables(interface)]
    source.write_text("\n".join(parts), encoding="utf-8")
    header.write_text(emit_dispatch_header(interface), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("page")
    layer = commands.add_parser("layer")
    layer.add_argument("library")
    layer.add_argument("source", type=Path)
    layer.add_argument("header", type=Path)
    layer.add_argument("compiler", nargs="+")
    fortran = commands.add_parser("fortran")
    fortran.add_argument("library")
    fortran.add_argument("source", type=Path)
    fortran.add_argument("compiler", nargs="+")
    options = parser.parse_args()

    try:
        entries = read_table(TABLE)
        if options.command == "page":
            sys.stdout.write(emit_page(entries))
        elif options.command == "fortran":
            interface = read_interface(options.compiler, options.library)
            options.source.write_text(NOTICE + emit_bindings(interface), encoding="utf-8")
        else:
            interface = read_interface(options.compiler, options.library)
            write_layer(entries, interface, options.source, options.header)
    except (TableError, ValueError) as error:
        sys.exit(f"{TABLE.name}: {error}")


if __name__ == "__main__":
    main()
