"""Fitting a module to an older target. The assembler's errors say what that target lacks."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from .._cuda.arch import Arch
from .sequence import Instruction, Sequence
from .statements import Statement, predicates_of, spread, statements_of
from .table import rewrite_for

_TARGET = re.compile(r"^(\s*(?:\.version\s+[\d.]+\s*)?\.target\s[\w\s,]*?)(?:sm|compute)_\w+", re.M)
_ERROR = re.compile(r"line (\d+); (?:error|fatal) *: (.*)")
_CLUSTER_DIRECTIVE = re.compile(
    r"\.(?:reqnctapercluster|explicitcluster|maxclusterrank|blocksareclusters)[\d\s,]*"
)
# A rewrite may use an instruction that has to be rewritten in turn.
_MOST_ROUNDS = 6


@dataclass(frozen=True)
class Lowered:
    """With a `failure`, nothing of the module can run."""

    ptx: str = ""
    # By kernel or function: what was replaced in it or in what it calls, and what could not be.
    replaced: dict[str, tuple[str, ...]] = field(default_factory=dict)
    lacking: dict[str, tuple[str, ...]] = field(default_factory=dict)
    failure: str = ""


def lower(ptx: str, target: Arch, errors_of: Callable[[str], str]) -> Lowered:
    """`errors_of` assembles a module, and gives what ptxas says if that fails."""
    ptx = _TARGET.sub(rf"\g<1>{target.sm}", ptx, count=1)
    if not errors_of(ptx):
        return Lowered(ptx)
    module = _Module(ptx)
    for _ in range(_MOST_ROUNDS):
        ptx = "".join(f"{each.text}\n" for each in module.statements)
        if not (said := errors_of(ptx)):
            return Lowered(ptx, module.spread(module.replaced), module.spread(module.lacking))
        if not module.mend({int(line) - 1: text for line, text in _ERROR.findall(said)[::-1]}):
            break
    first = next((line for line in said.splitlines() if re.search("error|fatal", line)), said)
    return Lowered(failure=first.partition(" : ")[2].strip() or first)


class _Module:
    def __init__(self, ptx: str) -> None:
        self.statements = self._as_given = statements_of(ptx)
        self.replaced = defaultdict[str, set[str]](set)
        self.lacking = defaultdict[str, set[str]](set)
        self._predicates, self._numbers = predicates_of(self.statements), itertools.count()

    def spread(self, marks: dict[str, set[str]]) -> dict[str, tuple[str, ...]]:
        return spread(self._as_given, marks) if marks else {}

    def mend(self, errors: dict[int, str]) -> bool:
        """False if an error lies where no one kernel can be given up for it."""
        mended: list[Statement] = []
        for place, each in enumerate(self.statements):
            found = self._in_place_of(each, errors[place]) if place in errors else [each]
            if not found:
                return False
            mended += found
        self.statements = mended
        return bool(errors)

    def _in_place_of(self, statement: Statement, error: str) -> list[Statement]:
        function, text = statement.function, statement.text
        if directive := _CLUSTER_DIRECTIVE.search(text):
            self.lacking[function].add(directive[0].split()[0])
            return [replace(statement, text=_CLUSTER_DIRECTIVE.sub("", text))]
        instruction = Instruction.parse(text, self._predicates[function])
        if instruction is None or not function:
            return []
        origin = statement.origin or instruction.opcode
        if ".target" in error and (lines := self._rewritten(instruction, function)):
            return [Statement(line, function, origin) for line in lines]
        register = re.search(r"'(%\w+)", error)
        self.lacking[function].add(register[1] if register and not statement.origin else origin)
        return [Statement("trap;", function, origin)]

    def _rewritten(self, instruction: Instruction, function: str) -> list[str]:
        rewrite, out = rewrite_for(instruction), Sequence(self._numbers)
        if rewrite is None:
            return []
        end = out.label()
        if instruction.unless:
            out.emit(f"@{instruction.unless} bra", end)
        try:
            rewrite.write(out, instruction)
        except ValueError:  # It has other operands than the forms that are known.
            return []
        out.place(end)
        self.replaced[function].add(rewrite.name)
        return out.lines()
