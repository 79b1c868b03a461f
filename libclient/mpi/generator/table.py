"""Reads functions.table, whose first lines describe its format."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

CLASSES = {
    "local", "blocking", "quiet", "collective", "group", "split", "datatype", "journal", "number",
    "repeatable", "own", "within", "access", "window", "unavailable",
}
CLAUSES = {"before", "meets", "keeps", "writes", "directly", "through", "adopt", "then", "check"}


class TableError(Exception):
    """The table is malformed, or does not fit the MPI."""


@dataclass(frozen=True)
class Topic:
    title: str
    status: str


@dataclass(frozen=True)
class Entry:
    topic: Topic
    kind: str
    call: str
    clauses: dict[str, str]


def full_name(short: str) -> str:
    return "MPI" + short if short.startswith("X_") else "MPI_" + short


def parse_entry(topic: Topic, text: str) -> Entry:
    first, *rest = (part.strip().partition(" ") for part in text.split(";"))
    clauses = {word: expression for word, _, expression in rest}
    if first[0] not in CLASSES or not clauses.keys() <= CLAUSES:
        raise TableError(f"unknown class or clause in '{text.strip()}'")
    return Entry(topic, first[0], first[2], clauses)


def read_table(path: Path) -> dict[str, Entry]:
    """Returns the entries by the functions' full names, in the table's order."""
    text = re.sub(r"^#.*\n", "", path.read_text(encoding="utf-8"), flags=re.MULTILINE)
    entries: dict[str, Entry] = {}
    topic = Topic("", "")
    for line in filter(None, re.sub(r"\n +", " ", text).splitlines()):
        if heading := re.fullmatch(r"\[(.*?)\] (.*)", line):
            topic = Topic(heading[1], heading[2])
            continue
        names, _, definition = line.partition(":")
        entry = parse_entry(topic, definition)
        for name in map(full_name, names.split()):
            if name in entries:
                raise TableError(f"{name} has two entries")
            entries[name] = entry
    return entries


def find_entry(entries: dict[str, Entry], name: str) -> Entry | None:
    return entries.get(name) or entries.get(name.removesuffix("_c"))
