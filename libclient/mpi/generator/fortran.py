"""Emits the Fortran bindings that stand in for Open MPI's. See fortran/binding.h."""

import re

from interface import Function, Interface, Parameter
from recipes import array_length

# The large-count forms are only in mpi_f08, whose bindings call the C functions.
ONLY_IN_C = r"T_.*|.*_(c|c2f|f2c|c2f08|f082c|toint|fromint)|X_Query_.*|Session_set_info"
BY_HAND = {
    "Comm_spawn", "Comm_spawn_multiple", "Info_get", "Info_get_string", "Session_get_nth_pset",
}

# The calls that read the handle that they point at. Any other only writes it.
READS_HANDLE = r".*_(free|commit|close|disconnect|finalize)|Wait|Test|Start|Cancel|Mrecv|Imrecv"
# MPI-1 had no kind for addresses.
INTEGER_ADDRESSES = {
    "Address", "Type_extent", "Type_hindexed", "Type_hvector", "Type_lb", "Type_struct", "Type_ub",
}
# Each has a second name, for the interface that returns a C_PTR.
POINTER_FORMS = {"Alloc_mem", "Win_allocate", "Win_allocate_shared", "Win_shared_query"}


def special_calls() -> dict[str, str]:
    """What to call in place of the C function. $0 is the first argument, already converted."""
    calls = {
        "Attr_get": "fortran_get_integer_attribute($name, $0, $1, $2, $3)",
        "Attr_put": "fortran_set_attribute($name, OBJECT_COMM, LANGUAGE_OLD_FORTRAN, HANDLE($0),"
                    " $1, *(MPI_Fint *)$2)",
        "Keyval_create": "fortran_create_keyval($name, OBJECT_COMM, LANGUAGE_OLD_FORTRAN, $0, $1,"
                         " $2, *(MPI_Fint *)$3)",
        "Errhandler_create": "fortran_create_errhandler($name, OBJECT_COMM, $0, $1)",
        "Op_create": "fortran_create_op($name, $0, $1, $2)",
        "Grequest_start": "fortran_start_generalized($name, $0, $1, $2, $3, $4)",
        "Register_datarep": "fortran_register_datarep($0, $1, $2, $3, $4)",
        # Its first argument is the buffer itself, and no place for an address. The mpi_f08 module
        # has a binding of its own for this, which only calls the C function.
        "Buffer_detach": "((void)$0, PMPI_Buffer_detach(&(void *){NULL}, $1))",
    }
    for prefix, kind in (("Comm", "COMM"), ("Type", "DATATYPE"), ("Win", "WIN")):
        calls[f"{prefix}_get_attr"] = (
            f"fortran_get_attribute($name, OBJECT_{kind}, HANDLE($0), $1, $2, $3)")
        calls[f"{prefix}_set_attr"] = (
            f"fortran_set_attribute($name, OBJECT_{kind}, LANGUAGE_FORTRAN, HANDLE($0), $1,"
            " *(MPI_Aint *)$2)")
        calls[f"{prefix}_create_keyval"] = (
            f"fortran_create_keyval($name, OBJECT_{kind}, LANGUAGE_FORTRAN, $0, $1, $2,"
            " *(MPI_Aint *)$3)")
    for prefix in ("Comm", "Session"):
        calls[f"{prefix}_detach_buffer"] = (
            f"((void)$1, PMPI_{prefix}_detach_buffer($0, &(void *){{NULL}}, $2))")
    for prefix in ("Comm", "File", "Session", "Win"):
        calls[f"{prefix}_create_errhandler"] = (
            f"fortran_create_errhandler($name, OBJECT_{prefix.upper()}, $0, $1)")
    return calls


SPECIAL_CALLS = special_calls()


class Binding:
    """Each convert method declares one parameter, and returns the argument for the C function."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.result = "void" if function.result == "int" else function.result
        self.declarations: list[str] = []
        self.text_lengths: list[str] = []
        self.before: list[str] = []
        self.allocated: list[str] = []
        self.after: list[str] = []
        self.on_success: list[str] = []

    def convert_handle(self, parameter: Parameter) -> str:
        name, kind = parameter.name, f"OBJECT_{parameter.handle.upper()}"
        self.declarations.append(f"MPI_Fint *{name}")
        given = f"({parameter.type})handle_from_fortran({kind}, *{name})"
        if parameter.is_value:
            return given
        update = f"handle_update_fortran({kind}, HANDLE(c_{name}), {name});"
        is_new_request = self.function.member == "Imrecv" and parameter.handle == "request"
        if re.fullmatch(READS_HANDLE, self.function.member) and not is_new_request:
            self.before.append(f"{parameter.type} c_{name} = {given};")
            self.after.append(update)
        else:
            self.before.append(f"{parameter.type} c_{name} = NULL;")
            self.on_success.append(update)
        return f"&c_{name}"

    def convert_requests(self, name: str) -> str:
        count = f"*{self.function.parameters[0].name}"
        self.declarations.append(f"MPI_Fint *{name}")
        self.before += [f"struct request_array c_{name};",
                        f"requests_from_fortran(&c_{name}, {name}, {count});"]
        self.after.append(f"requests_to_fortran(&c_{name}, {name});")
        self.allocated.append(f"c_{name}.handles")
        return f"c_{name}.handles"

    def convert_datatypes(self, parameter: Parameter) -> str:
        name = parameter.name
        self.declarations.append(f"MPI_Fint *{name}")
        self.allocated.append(f"c_{name}")
        if self.function.member == "Type_get_contents":
            self.before.append(f"AUTO_FREE MPI_Datatype *c_{name} = datatypes_new(*max_datatypes);")
            self.on_success.append(f"datatypes_to_fortran(c_{name}, {name}, *max_datatypes);")
            return f"c_{name}"
        # The layer copies the array, so it need not outlive a nonblocking call.
        length = re.sub(r"\bcount\b", "*count", array_length(self.function, parameter))
        context = "comm_of((MPI_Comm)handle_from_fortran(OBJECT_COMM, *comm))"
        length = length.replace("context", context)
        length = length.replace("sendbuf", "buffer_from_fortran(sendbuf)")
        self.before.append(
            f"AUTO_FREE MPI_Datatype *c_{name} = datatypes_from_fortran({name}, {length});")
        return f"c_{name}"

    def convert_text(self, parameter: Parameter) -> str:
        name = parameter.name
        self.declarations.append(f"char *{name}")
        self.text_lengths.append(f"int {name}_length")
        if parameter.is_const:
            self.allocated.append(f"c_{name}")
            self.before.append(
                f"AUTO_FREE char *c_{name} = text_from_fortran({name}, {name}_length);")
        else:
            self.before.append(f'char c_{name}[LONGEST_TEXT] = "";')
            self.on_success.append(f"text_to_fortran(c_{name}, {name}, {name}_length);")
        return f"c_{name}"

    def convert_integer_address(self, parameter: Parameter) -> str:
        name = parameter.name
        self.declarations.append(f"MPI_Fint *{name}")
        if parameter.is_value:
            return f"*{name}"
        if parameter.is_array:
            self.allocated.append(f"c_{name}")
            self.before.append(
                f"AUTO_FREE MPI_Aint *c_{name} = addresses_from_integers({name}, *count);")
            return f"c_{name}"
        self.before.append(f"MPI_Aint c_{name} = 0;")
        self.on_success.append(f"*{name} = (MPI_Fint)c_{name};")
        return f"&c_{name}"

    def convert_sentinel(self, parameter: Parameter, converter: str) -> str:
        self.declarations.append(f"void *{parameter.name}")
        return f"{converter}({parameter.name})"

    def convert(self, parameter: Parameter) -> str:
        name = parameter.name
        if name in ("argc", "argv"):
            return "0"
        if parameter.handle == "request" and parameter.is_array:
            return self.convert_requests(name)
        if parameter.handle == "datatype" and parameter.is_array:
            return self.convert_datatypes(parameter)
        if parameter.handle:
            return self.convert_handle(parameter)
        if parameter.type == "char":
            return self.convert_text(parameter)
        if parameter.type == "MPI_Aint" and self.function.member in INTEGER_ADDRESSES:
            return self.convert_integer_address(parameter)
        if parameter.type == "void" and self.function.member not in SPECIAL_CALLS:
            return self.convert_sentinel(parameter, "buffer_from_fortran")
        if parameter.type == "MPI_Status" and not parameter.is_const:
            return self.convert_sentinel(parameter, "status_from_fortran")
        if name.endswith("weights"):
            return self.convert_sentinel(parameter, "weights_from_fortran")
        if parameter.type.endswith(("_function", "_fn")):
            self.declarations.append(f"any_function *{name}")
            return name
        if parameter.is_value:
            self.declarations.append(f"{parameter.type} *{name}")
            return f"*{name}"
        self.declarations.append(parameter.declaration)
        return name

    def call(self) -> str:
        function = self.function
        arguments = [self.convert(parameter) for parameter in function.parameters]
        if special := SPECIAL_CALLS.get(function.member):
            special = special.replace("$name", f'"{function.name}"')
            return re.sub(r"\$(\d)", lambda match: arguments[int(match[1])], special)
        return f"{'P' * function.has_profiling_name}{function.name}({', '.join(arguments)})"

    def shift_indices(self) -> None:
        names = [parameter.name for parameter in self.function.parameters]
        if self.function.member in ("Waitany", "Testany", "Request_get_status_any"):
            self.after.append(f"indices_to_fortran({names[2]}, 1);")
        elif self.function.member in ("Waitsome", "Testsome", "Request_get_status_some"):
            self.after += ["if (result == MPI_SUCCESS || result == MPI_ERR_IN_STATUS) {",
                           f"    indices_to_fortran({names[3]}, *{names[2]});", "}"]

    def emit(self, symbol: str) -> str:
        call = self.call()
        self.shift_indices()
        if self.function.result != "int":
            statements = [f"return {call};"]
        elif self.function.member == "Pcontrol":
            statements = [f"{call};"]
        else:
            self.declarations.append("MPI_Fint *ierror")
            if self.allocated:
                lack = f'fortran_lacks_memory("{self.function.name}")'
                call = f"{' && '.join(self.allocated)} ? {call} : {lack}"
            statements = [*self.before, f"int result = {call};", *self.after]
            if self.on_success:
                statements += ["if (result == MPI_SUCCESS) {",
                               *(f"    {text}" for text in self.on_success), "}"]
            statements.append("result_to_fortran(result, ierror);")
        body = "".join(f"    {statement}\n" for statement in statements)
        return f"EXPORTED {self.result} {symbol}({self.parameter_list()})\n{{\n{body}}}\n"

    def parameter_list(self) -> str:
        return ", ".join(self.declarations + self.text_lengths) or "void"

    def emit_front(self, symbol: str, name: str) -> str:
        """After emit(), which declares the parameters."""
        names = re.findall(r"(\w+) ?(?:\[\d*\])*(?:,|$)",
                           ", ".join(self.declarations + self.text_lengths))
        return (f"FORTRAN_FRONT({symbol}, {name.lower()}_, {self.result}, "
                f"({self.parameter_list()}), ({', '.join(names)}));\n")


def emit_binding(function: Function) -> str:
    symbol = f"o{function.name.lower()}_f"
    binding = Binding(function)
    text = binding.emit(symbol)
    names = [function.name]
    if function.member in POINTER_FORMS:
        names.append(f"{function.name}_cptr")
        text += f"FORTRAN_ALIAS({symbol}, o{function.name.lower()}_cptr_f);\n"
    for name in names:
        text += f"FORTRAN_NAMES({symbol}, {name.lower()}, {name}, {name.upper()});\n"
        text += binding.emit_front(symbol, name)
    return text


def emit_bindings(interface: Interface) -> str:
    bindings = [
        emit_binding(function)
        for function in interface.functions
        if not re.fullmatch(ONLY_IN_C, function.member) and function.member not in BY_HAND
    ]
    return "\n".join(['#include "libclient/mpi/fortran/binding.h"\n', *bindings])
