"""Emits the wrapper of one function, by its class in the table."""

from __future__ import annotations

import re

from interface import Function, Parameter
from payloads import payload_expression
from plain_calls import emit_plain_call
from recipes import emit_recipe, is_output
from table import Entry, TableError

# The kinds of object that have an error handler.
SUBJECT_KINDS = ("comm", "file", "win", "session")
# The adopters that take nothing but the real handle.
PLAIN_ADOPTERS = {
    "datatype": "datatype_virtual",
    "group": "group_adopt",
    "info": "info_adopt",
}
# Those written by hand that any thread may call, at any time.
OWN_QUERIES = ("MPI_Wtime", "MPI_Initialized", "MPI_Finalized")
# What an operation on a window passes for these parameters. See windows/access.h.
ACCESS_ARGUMENTS = {
    "target_rank": "access.rank",
    "target_disp": "access.displacement",
    "win": "access.real",
}


def null_of(parameter: Parameter) -> str:
    return f"MPI_{parameter.type[4:].upper()}_NULL"


class Wrapper:
    def __init__(self, function: Function, entry: Entry) -> None:
        self.function = function
        self.entry = entry
        self.names = [parameter.name for parameter in function.parameters]
        self.outputs = [p for p in function.parameters if p.handle and p.is_pointer]
        self.definitions = ""
        self.statements: list[str] = []

    def add(self, *statements: str) -> None:
        self.statements += statements

    def add_on_success(self, statements: list[str]) -> None:
        if statements:
            self.add("if (result == MPI_SUCCESS) {", *(f"    {text}" for text in statements), "}")

    def expand(self, expression: str) -> str:
        expression = expression.replace("...", ", ".join(self.names))
        return re.sub(r"\$(\d+)", lambda match: self.names[int(match[1])], expression)

    def first_input(self, *kinds: str) -> Parameter | None:
        inputs = (p for p in self.function.parameters if p.handle in kinds and p.is_value)
        return next(inputs, None)

    def freed_subject(self) -> Parameter | None:
        """For a call such as MPI_Comm_free, whose only parameter points at its object."""
        is_only = len(self.names) == 1 and self.function.name != "MPI_Comm_get_parent"
        return next((p for p in self.outputs if is_only and p.handle in SUBJECT_KINDS), None)

    def subject(self) -> str:
        """The kind and the handle of the object on which an error is raised."""
        if freed := self.freed_subject():
            return f"OBJECT_{freed.handle.upper()}, subject"
        if self.function.name in ("MPI_File_open", "MPI_File_delete"):
            return "OBJECT_FILE, HANDLE(MPI_FILE_NULL)"
        if parameter := self.first_input(*SUBJECT_KINDS):
            return f"OBJECT_{parameter.handle.upper()}, HANDLE({parameter.name})"
        return "OBJECT_NONE, 0"

    def context(self) -> str:
        if self.freed_subject():
            return "file_context((MPI_File)subject)"
        parameter = self.first_input("comm", "file")
        if not parameter:
            return "NULL"
        return f"{'comm_of' if parameter.handle == 'comm' else 'file_context'}({parameter.name})"

    def argument(self, parameter: Parameter) -> str:
        name = parameter.name
        if self.entry.kind == "access" and name in ACCESS_ARGUMENTS:
            return ACCESS_ARGUMENTS[name]
        if parameter.handle == "errhandler":
            return "PREDEFINED(MPI_ERRORS_RETURN)"
        if parameter.handle and parameter.is_value:
            return f"real_{parameter.handle}({name})"
        if parameter in self.outputs and self.entry.clauses.get("adopt") != "none":
            return f"{name} ? &new_{name} : NULL"
        if parameter.handle == "info":
            return "real_hints"
        is_tool_handle = parameter.type == "MPI_T_pvar_handle" and parameter.is_value
        if is_tool_handle or name.endswith("weights"):
            return f"(void *)constant_real(HANDLE({name}))"
        if self.function.name == "MPI_File_delete":
            return f"{name} ? located.text : NULL"
        return "real_object" if name == "obj_handle" else name

    def prepare_arguments(self) -> list[str]:
        for parameter in self.function.parameters:
            name = parameter.name
            argument = self.argument(parameter)
            if "&new_" in argument:
                self.add(f"{parameter.type} new_{name} = PREDEFINED({null_of(parameter)});")
            elif argument == "real_object":
                self.add(f"void *real_object = real_bound_object({name});")
            elif "located" in argument:
                # The arguments are evaluated in the lower half, where libc is out of reach.
                self.add(f'struct path located = file_locate({name} ? {name} : "");')
        return [self.argument(parameter) for parameter in self.function.parameters]

    def adoption(self, output: Parameter) -> str:
        real = f"new_{output.name}"
        adopter = self.entry.clauses.get("adopt")
        if output.handle == "request":
            return f"opaque_adopt(own_request, {real}, {self.subject()})"
        if adopter or output.handle == "comm":
            return f"{adopter or 'comm_adopt'}({real}, {self.context()})"
        return f"{PLAIN_ADOPTERS[output.handle]}({real})"

    def call_mpi(self, unlocks: bool) -> None:
        if note := self.entry.clauses.get("writes"):
            self.add(f"{self.expand(note)};")
        arguments = self.prepare_arguments()
        member = self.function.member
        if self.entry.kind == "split":
            member = member.replace("_begin", "")
            self.add(f"MPI_Status *status = file_split_status({self.names[0]});")
            arguments.append("status")
        call = f"result = REAL({', '.join([member, *arguments])});"
        if through := self.entry.clauses.get("through"):
            self.add(f"result = {through}({', '.join([*self.names[:-1], arguments[-1]])});")
        elif unlocks:
            self.add("unsigned depth = gate_unlock();", call, "gate_relock(depth);")
        else:
            self.add(call)
        for output in self.outputs if self.entry.clauses.get("adopt") != "none" else []:
            self.adopt(output)

    def adopt(self, output: Parameter) -> None:
        name, null = output.name, null_of(output)
        self.add(f"if (result == MPI_SUCCESS && {name}) {{",
                 f"    *{name} = {self.adoption(output)};")
        if output.handle == "request":
            self.add("} else {", "    request_release(own_request);", "}")
        else:
            is_lost = f"*{name} == {null} && new_{name} != PREDEFINED({null})"
            self.add(f"    result = {is_lost} ? MPI_ERR_NO_MEM : result;", "}")

    def reserve_memory(self) -> None:
        """For what the MPI is called with, or what must be there once it has started something."""
        conditions = []
        if any(output.handle == "request" for output in self.outputs):
            self.add("struct request *own_request = opaque_new();")
            conditions.append("own_request")
        for parameter in self.function.parameters:
            if self.argument(parameter) == "real_hints":
                self.add("AUTO_FREE MPI_Info *real_hints = NULL;")
                conditions.append(
                    f"spawn_hints({self.context()}, root, count, {parameter.name}, &real_hints)")
        for condition in conditions:
            self.add(f"if (!{condition}) {{",
                     f"    return call_end(outer, MPI_ERR_NO_MEM, {self.subject()});", "}")

    def record(self, runner: str) -> None:
        self.definitions, statements = emit_recipe(self.function)
        self.add(*statements)
        self.add_on_success([f"result = {runner};"])

    def has_datatype_array(self) -> bool:
        return any(p.handle == "datatype" and p.is_array for p in self.function.parameters)

    def emit_repeatable(self) -> None:
        clauses = self.entry.clauses
        is_in_place = f"{self.names[0]} == MPI_IN_PLACE"
        self.add(f"struct comm *context = {self.context()};")
        if self.has_datatype_array():
            self.record(f"repeatable_run_recipe(context, &recipe->base, {is_in_place})")
            return
        self.add("result = MPI_SUCCESS;")
        if "meets" in clauses:
            self.add(f"if (repeatable_meets_first(context, {self.expand(clauses['meets'])})) {{",
                     "    result = barrier_wait((MPI_Comm)context->object.handle);",
                     "    if (result != MPI_SUCCESS) {",
                     f"        return call_end(outer, result, {self.subject()});", "    }", "}")
        keep = self.expand(clauses.get("keeps", "repeatable_keep_nothing(&kept)"))
        call = ", ".join([self.function.member, *self.prepare_arguments()])
        self.add("struct repeatable kept;", "repeatable_init(&kept, context);",
                 f"if ({is_in_place} && context) {{", f"    {keep};", "}",
                 f"REPEATABLE_RUN(&kept, context, result = REAL({call}));",
                 "collective_end(context, result);")

    def emit_collective(self) -> None:
        request = next((p.name for p in self.outputs if p.handle == "request"), None)
        self.add(f"struct comm *context = {self.context()};")
        if self.function.name.removesuffix("_c").endswith("_init"):
            self.record(f"collective_prepare(context, &recipe->base, {request})")
        elif self.has_datatype_array():
            self.record(f"collective_start(context, &recipe->base, {request})")
        else:
            self.reserve_memory()
            self.add(f"collective_begin(context, {'false' if request else 'true'});")
            self.call_mpi(unlocks=not request)
            op, datatype = self.first_input("op"), self.first_input("datatype")
            if request and op and datatype:
                operands = f"{op.name}, {datatype.name}"
                self.add_on_success([f"opaque_keep_operands(*{request}, {operands});"])
            self.add("collective_end(context, result);")

    def emit_group_collective(self) -> None:
        self.add("align_admit(NULL, true);")
        self.call_mpi(unlocks=True)
        self.add("align_finish();")

    def emit_recorded(self) -> None:
        last = self.function.parameters[-1]
        runner = "datatype_construct" if self.entry.kind == "datatype" else "journal_run"
        output = last.name if is_output(self.function, last) else "NULL"
        self.record(f"{runner}(&recipe->base, {output})")

    def emit_number(self) -> None:
        parameter = self.function.parameters[0]
        name, member = parameter.name, self.function.member
        gives_number = member.endswith(("_c2f", "_toint"))
        handle_type = parameter.type if gives_number else self.function.result
        if gives_number:
            is_ours = f"handle_is_virtual(HANDLE({name}))"
            ours = f"handle_to_number(HANDLE({name}))"
            theirs = f"REAL({member}, ({parameter.type})predefined_real(HANDLE({name})))"
        else:
            is_ours = f"number_is_virtual({name})"
            ours = f"number_to_handle({name})"
            theirs = f"predefined_virtual(HANDLE(REAL({member}, {name})))"
        converted = f"{is_ours} ? {ours} : {theirs}"
        # Where a handle is an integer, the header's macros and the bindings do not convert it.
        stays = f"sizeof({handle_type}) == sizeof(int) && handle_is_virtual(HANDLE({name}))"
        value = f"{stays} ? HANDLE({name}) : HANDLE({converted})"
        self.add(f"result = ({self.function.result})({value});")

    def null_checks(self) -> list[Parameter]:
        """The pointers that a function written by hand may rely on."""
        if self.function.name in ("MPI_Init", "MPI_Init_thread"):
            return []
        return [p for p in self.function.parameters
                if p.is_pointer and (p.handle or p.type in ("int", "MPI_Count"))]

    def emit_own(self) -> None:
        call = self.expand(self.entry.call)
        if checks := self.null_checks():
            call = f"{' && '.join(p.name for p in checks)} ? {call} : MPI_ERR_ARG"
        if self.entry.kind == "own":
            self.add(f"result = {call};")
            return
        self.add(f"struct comm *context = {self.context()};", "collective_begin(context, true);",
                 f"result = {call};", "align_finish();")

    def emit_access(self) -> None:
        self.add("struct access access = access_begin(win, target_rank, target_disp);",
                 "if (UNLIKELY(access.result != MPI_SUCCESS)) {",
                 f"    return call_end(outer, access.result, {self.subject()});", "}")
        if operation := self.entry.clauses.get("directly"):
            self.add(f"if (access_is_direct(&access) && {self.expand(operation)}) {{",
                     "    gate_leave(outer);", "    return MPI_SUCCESS;", "}")
        self.reserve_memory()
        self.call_mpi(unlocks=True)
        self.add("access_end(&access);")

    def emit_for_window(self) -> None:
        self.add("struct window *window = window_of(win);", "if (!UNLIKELY(!window)) {",
                 f"    result = {self.expand(self.entry.call)};",
                 f"    return call_end(outer, result, {self.subject()});", "}")
        self.call_mpi(unlocks=True)

    def emit_class(self) -> None:
        kind = self.entry.kind
        if kind in ("local", "quiet", "blocking"):
            self.reserve_memory()
            self.call_mpi(unlocks=kind == "blocking")
        elif kind in ("collective", "split"):
            self.emit_collective()
        elif kind == "repeatable":
            self.emit_repeatable()
        elif kind in ("datatype", "journal"):
            self.emit_recorded()
        elif kind in ("own", "within"):
            self.emit_own()
        elif kind == "access":
            self.emit_access()
        elif kind == "window":
            self.emit_for_window()
        elif kind == "group":
            self.emit_group_collective()
        else:
            self.emit_number()

    def is_query(self) -> bool:
        """Whether it only looks handles up, and changes nothing in the layer."""
        is_plain = not self.entry.clauses and not self.outputs
        return (self.entry.kind == "local" and is_plain) or self.function.name in OWN_QUERIES

    def beginning(self) -> str:
        name = self.function.name
        # Fortran's bindings convert in every call, which would swamp a profile.
        if self.entry.kind == "number" or re.match(r"MPI_Status_(c|f|f08)2", name):
            return f'call_begin_query("{name}", false)'
        if self.is_query():
            return f'call_begin_query("{name}", true)'
        return f'CALL_BEGIN("{name}", {self.expand(payload_expression(name))})'

    def emit_body(self) -> None:
        function, clauses = self.function, self.entry.clauses
        self.add("if (call_is_from_mpi()) {",
                 f"    return dispatch.{function.member}({', '.join(self.names)});", "}",
                 f"const char *outer = {self.beginning()};",
                 f"{function.result} result;")
        if freed := self.freed_subject():
            self.add(f"handle_t subject = {freed.name} ? HANDLE(*{freed.name}) : 0;")
        if "before" in clauses:
            self.add(f"{self.expand(clauses['before'])};")
        self.emit_class()
        if "then" in clauses:
            self.add_on_success([f"{self.expand(clauses['then'])};"])
        if "check" in clauses:
            self.add_on_success([f"result = {self.expand(clauses['check'])};"])
        gives_code = function.result == "int" and function.name != "MPIX_Request_is_complete"
        if gives_code and self.entry.kind not in ("quiet", "number"):
            self.add(f"return call_end(outer, result, {self.subject()});")
        else:
            self.add("gate_leave(outer);", "return result;")


def wrapper_name(function: Function) -> str:
    return f"wrap_{function.member}"


def emit_front(function: Function, name: str, tools: str) -> str:
    """What is exported under the name. See core/tools.h."""
    arguments = ", ".join(parameter.name for parameter in function.parameters)
    tool = f"{tools}.{function.member}"
    starts_mpi = function.member in ("Init", "Init_thread", "Session_init")
    attach = "    tools_attach();\n" if starts_mpi else ""
    # A header may make a macro of a function that its library has too.
    return f"""
#undef {name}
FRONT {function.result} {name}({function.parameter_list})
{{
{attach}    return UNLIKELY({tool}) ? {tool}({arguments}) : {wrapper_name(function)}({arguments});
}}
"""


def emit_unavailable(function: Function) -> str:
    """Its arguments are never looked at, so it needs neither their types nor their names."""
    names = [function.name, *[f"P{function.name}"] * function.has_profiling_name]
    aliases = "".join(
        f'EXPORTED int unavailable_{name}(void) __asm__("{name}") '
        f'__attribute__((alias("{wrapper_name(function)}")));\n' for name in names)
    return (f"static int {wrapper_name(function)}(void)\n"
            f'{{\n    return call_unavailable("{function.name}");\n}}\n{aliases}')


def emit_wrapper(function: Function, entry: Entry) -> str:
    if entry.kind == "unavailable":
        return emit_unavailable(function)
    wrapper = Wrapper(function, entry)
    try:
        wrapper.emit_body()
    except (IndexError, KeyError) as error:
        raise TableError(f"the entry for {function.name} does not fit its parameters") from error
    body = "".join(f"    {statement}\n" for statement in wrapper.statements)
    has_short_cut = entry.kind == "repeatable" and not wrapper.has_datatype_array()
    name = f"full_{function.member}" if has_short_cut else wrapper_name(function)
    signature = f"{function.result} {name}({function.parameter_list})"
    text = f"{wrapper.definitions}static __attribute__((noinline)) {signature}\n{{\n{body}}}\n"
    if has_short_cut:
        large_count = wrapper.expand(entry.clauses.get("meets", ""))
        text += emit_plain_call(function, wrapper_name(function), name, large_count)
    text += emit_front(function, function.name, "tools_by_name")
    if function.has_profiling_name:
        # Language bindings call these, and so do tools.
        text += emit_front(function, f"P{function.name}", "tools_by_profiling_name")
    return text
