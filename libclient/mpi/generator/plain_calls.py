"""Emits the short cut to a repeatable collective. See collectives/plain_call.h."""

from interface import Function


def emit_plain_call(function: Function, name: str, full_name: str, large_count: str) -> str:
    """`large_count` is the count of a reduction, or empty."""
    parameters = function.parameters
    comm = next(parameter.name for parameter in parameters if parameter.handle == "comm")
    conditions = [f"{parameters[0].name} != MPI_IN_PLACE"]
    conditions += [f"!handle_is_virtual(HANDLE({parameter.name}))" for parameter in parameters
                   if parameter.handle and parameter.name != comm]
    if large_count:
        conditions.append(f"{large_count} < REPEATABLE_LARGE_COUNT")
    names = [parameter.name for parameter in parameters]
    arguments = ["context->object.real.comm" if each == comm else each for each in names]
    full_call = f"{full_name}({', '.join(names)})"
    return f"""static __attribute__((noinline)) int {name}({function.parameter_list})
{{
    bool is_plain = {" && ".join(conditions)};
    struct comm *context = LIKELY(is_plain) ? plain_call_begin("{function.name}", {comm}) : NULL;
    if (UNLIKELY(!context)) {{
        return {full_call};
    }}
    struct abandonable_call call;
    call.counter = &context->counter;
    call.must_repeat = false;
    int result = MPI_SUCCESS;
    if (__builtin_setjmp(call.entry) == 0) {{
        abandon_offer(&call);
        result = REAL({function.member}, {", ".join(arguments)});
    }}
    abandon_withdraw(&call);
    if (UNLIKELY(call.must_repeat)) {{
        plain_call_give_up();
        return {full_call};
    }}
    return call_end(NULL, collective_end(context, result), OBJECT_COMM, HANDLE({comm}));
}}
"""
