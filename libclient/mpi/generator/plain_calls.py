"""Emits the short cut to a repeatable collective. See collectives/plain_call.h."""

from interface import Function


def emit_plain_call(function: Function, name: str, full_name: str, large_count: str) -> str:
    """`large_count` is the count of a reduction, or empty."""
    parameters = function.parameters
    comm = next(parameter.name for parameter in parameters if parameter.handle == "comm")
    conditions = [f"{parameters[0].name} != MPI_IN_PLACE"]
    conditions += [f"handle_is_surely_real(HANDLE({parameter.name}))" for parameter in parameters
                   if parameter.handle and parameter.name != comm]
    if large_count:
        conditions.append(f"{large_count} < REPEATABLE_LARGE_COUNT")
    names = [parameter.name for parameter in parameters]
    arguments = ["context->object.real.comm" if each == comm else each for each in names]
    copies = "".join(f"    volatile __auto_type kept_{each} = {each};\n" for each in names)
    return f"""static __attribute__((noinline)) int {name}({function.parameter_list})
{{
{copies}    struct abandonable_call call;
    bool is_plain = {" && ".join(conditions)};
    struct comm *context =
        LIKELY(is_plain) ? plain_call_begin(&call, "{function.name}", {comm}) : NULL;
    if (LIKELY(context)) {{
        int result;
        if (__builtin_setjmp(call.entry) == 0) {{
            plain_call_descend(&call);
            result = plain_call_end(&call, dispatch.{function.member}({", ".join(arguments)}));
        }} else {{
            result = plain_call_end_slowly(&call, MPI_SUCCESS);
        }}
        if (LIKELY(result != PLAIN_CALL_AGAIN)) {{
            return result;
        }}
    }}
    return {full_name}({", ".join(f"kept_{each}" for each in names)});
}}
"""
