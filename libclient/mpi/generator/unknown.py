"""How a function that the table lacks is wrapped. It never fails the build."""

import re

from interface import Function, Parameter
from table import Entry, Topic

TOPIC = Topic("", "")
# It runs, and nothing more comes of it.
HARMLESS = Entry(TOPIC, "local", "", {})
# It runs, and refuses rounds from then on, since it may communicate or leave state behind.
REFUSING = Entry(TOPIC, "blocking", "", {"before": "feature_acquire(FEATURE_UNKNOWN)"})
# It fails, since the MPI would get one of the layer's handles.
UNAVAILABLE = Entry(TOPIC, "unavailable", "", {})

QUESTION = re.compile(r"_(get|query|is)(_|$)", re.IGNORECASE)
TRANSLATED_INPUTS = {"comm", "datatype", "file", "group", "info", "op", "session", "win"}
TRANSLATED_OUTPUTS = {"comm", "datatype", "group", "info", "request"}


def can_translate(function: Function, parameter: Parameter) -> bool:
    if not parameter.handle:
        return True
    if parameter.is_value:
        return parameter.handle in TRANSLATED_INPUTS
    # A pointer may lead in as well as out. By the standard's custom, a new handle comes last.
    is_last_of_several = len(function.parameters) > 1 and parameter is function.parameters[-1]
    return parameter.is_pointer and is_last_of_several and parameter.handle in TRANSLATED_OUTPUTS


def is_question(function: Function) -> bool:
    """MPI_Get and its kin, which communicate, have a window."""
    has_side_effect = any(p.handle == "win" or p.type.endswith("function")
                          or (p.handle and not p.is_value) for p in function.parameters)
    return bool(QUESTION.search(function.name)) and not has_side_effect


def guess_entry(function: Function) -> Entry:
    if not function.is_understood or not all(can_translate(function, parameter)
                                             for parameter in function.parameters):
        return UNAVAILABLE
    return HARMLESS if is_question(function) else REFUSING
