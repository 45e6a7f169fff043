"""A PTX module as a list of statements, so that an assembler's line number names just one."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

_COMMENT_OR_STRING = re.compile(r'("[^"\n]*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_STATEMENT = re.compile(
    r"""
    \.(?:version|address_size)\s+[\d.]+ | \.target\s+\w+(?:\s*,\s*\w+)* | \.(?:file|loc)\b[^\n]*
    | \.section\b[^{]*\{[^}]*\} | [{}] | [\w$%]+\s*:(?!:)
    | (?:\.\w+\s+)*\.(?:entry|func)\b[^{;]*;?
    | [^\s";][^";]*(?:"[^"]*"[^";]*)*;
    | \S
    """,
    re.VERBOSE,
)
_HEADER = re.compile(
    r"(?:\.\w+\s+)*\.(entry|func)\s*(?:\.attribute\s*\(.*?\)\)\s*)?(?:\(.*?\)\s*)?([\w$%]+)"
)
_NAME = re.compile(r"(?<![\w$%.])[A-Za-z_$%][\w$]*")
_INDIRECT_CALL = re.compile(r"(?:@\S+ )?call\S* (?:\(.*?\) ?, ?)?%")


@dataclass(frozen=True)
class Statement:
    text: str
    # The kernel or device function that it is part of, if any.
    function: str = ""
    # The instruction that it replaces, if it is not from the module itself.
    origin: str = ""


def split(text: str) -> list[str]:
    """Each statement on one line. Only a section of debug data keeps its lines."""
    bare = _COMMENT_OR_STRING.sub(lambda match: match[1] or " ", text)
    found = _STATEMENT.findall(bare)
    return [each if each.startswith(".section") else " ".join(each.split()) for each in found]


def statements_of(text: str) -> list[Statement]:
    found, depth, named = [], 0, ""
    for each in split(text):
        header = None if depth else _HEADER.match(each)
        named = header[2] if header else named
        depth += each == "{"
        function = named if depth or header else ""
        found += [Statement(line, function) for line in each.splitlines()]
        depth -= each == "}"
    return found


def spread(
    statements: Sequence[Statement], marks: Mapping[str, Iterable[str]]
) -> dict[str, tuple[str, ...]]:
    """The marks of each function, with those of all that it may call or launch."""
    functions = {each.function for each in statements} - {""}
    users, has_address = defaultdict[str, set[str]](set), set[str]()
    for each in statements:
        if not _HEADER.match(each.text):
            for name in functions.intersection(_NAME.findall(each.text)):
                users[name].add(each.function)
                has_address |= set() if re.match(r"(?:@\S+ )?call", each.text) else {name}
    indirect = {each.function for each in statements if _INDIRECT_CALL.match(each.text)}
    found = defaultdict[str, set[str]](set)
    waiting = [(function, mark) for function, own in marks.items() for mark in own]
    while waiting:
        function, mark = waiting.pop()
        if function and mark not in found[function]:
            found[function].add(mark)
            callers = users[function] | indirect if function in has_address else users[function]
            waiting += [(caller, mark) for caller in callers]
    return {function: tuple(sorted(own)) for function, own in found.items()}


def predicates_of(statements: Iterable[Statement]) -> dict[str, set[str]]:
    """The predicate registers of each function. `%p<4>` is listed as `%p<`."""
    found = defaultdict[str, set[str]](set)
    for each in statements:
        if declared := re.match(r"\.reg ?\.pred (.*);", each.text):
            found[each.function].update(re.findall(r"(?<![<\w])[\w$%]+<?", declared[1]))
    return found
