"""One instruction, and the sequence that is written to take its place."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

_INSTRUCTION = re.compile(r"(?:@(!?) ?(\S+) )?([a-z][\w.:]*)(.*);")
_OPERAND = re.compile(r"\s*(\[[^\]]*\]|\{[^}]*\}|[^,]+)\s*,?")


@dataclass(frozen=True)
class Instruction:
    # With all its modifiers, as in `cvt.rn.bf16.f32`.
    opcode: str
    operands: tuple[str, ...]
    # The condition under which it is skipped, as in `!%p1`.
    unless: str
    # Those of its function.
    predicates: Collection[str] = ()

    @classmethod
    def parse(cls, text: str, predicates: Collection[str] = ()) -> Instruction | None:
        match = _INSTRUCTION.fullmatch(text)
        if match is None:
            return None
        operands = tuple(each.strip() for each in _OPERAND.findall(match[4].strip()))
        return cls(
            match[3], operands, "!" * (not match[1]) + match[2] if match[2] else "", predicates
        )

    def has(self, modifier: str) -> bool:
        return modifier in self.opcode.split(".")

    def is_predicate(self, operand: str) -> bool:
        name = operand.lstrip("! ")
        return name in self.predicates or f"{name.rstrip('0123456789')}<" in self.predicates


class Sequence:
    """`numbers` keeps its registers and labels apart from those of every other sequence."""

    def __init__(self, numbers: Iterator[int]) -> None:
        self._numbers = numbers
        self._declarations: list[str] = []
        self._lines: list[str] = []

    def emit(self, opcode: str, *operands: object) -> None:
        self._lines.append(f"{opcode} {', '.join(map(str, operands))};")

    def register(self, kind: str = "b32") -> str:
        name = f"%lowered_{next(self._numbers)}"
        self._declarations.append(f".reg .{kind} {name};")
        return name

    def value(self, opcode: str, *operands: object, kind: str = "b32") -> str:
        """A new register with the result of an instruction."""
        self.emit(opcode, result := self.register(kind), *operands)
        return result

    def test(self, comparison: str, *operands: object) -> str:
        return self.value(f"setp.{comparison}", *operands, kind="pred")

    def choose(self, condition: str, then: object, otherwise: object) -> str:
        return self.value("selp.b32", then, otherwise, condition)

    def label(self) -> str:
        return f"$lowered_{next(self._numbers)}"

    def place(self, label: str) -> None:
        self._lines.append(f"{label}:")

    def lines(self) -> list[str]:
        return ["{", *self._declarations, *self._lines, "}"]


def vector(*registers: str) -> str:
    return "{" + ", ".join(registers) + "}"


def elements(operand: str) -> list[str]:
    return [each.strip() for each in operand.strip("{}").split(",")]
