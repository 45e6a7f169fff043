"""The user's own axes, and the placeholders that stand for their values."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from .._base.errors import InputError
from .cell_spec import id_safe

NAME = r"[A-Za-z_][A-Za-z0-9_-]*"
QUOTED = r""" "[^"]*" | '[^']*' """
BUILT_IN_AXES = ("toolkit", "compiler", "host", "arch")
BUILT_IN_PLACEHOLDERS = ("archs", "cuda_home")
MOST_VALUES = 256
_LONGEST_IN_AN_ID = 40
# ${name} is a shell's or CMake's own.
_PLACEHOLDER = re.compile(rf"(?<!\$)\{{({NAME})\}}")


@dataclass(frozen=True)
class UserAxis:
    """Bundles store it."""

    name: str
    values: tuple[str, ...]
    # False if only variables or a last step read it, so that its cells can share their compiles.
    changes_builds: bool = True

    @cached_property
    def ids(self) -> tuple[str, ...]:
        """Each value as the end of a cell's id. Those that would look alike are numbered."""
        plain = [id_safe(value)[:_LONGEST_IN_AN_ID] or "_" for value in self.values]
        if max(Counter(plain).values()) > 1:
            plain = [f"{text}_{number}" for number, text in enumerate(plain, 1)]
        return tuple(f"{self.name}.{text}" for text in plain)


def parse_axes(lines: Iterable[str]) -> tuple[UserAxis, ...]:
    """The values of lines that have one name add up."""
    found: dict[str, dict[str, None]] = {}
    for line in lines:
        name, equals, text = (part.strip() for part in line.partition("="))
        if not (equals and re.fullmatch(NAME, name)):
            raise InputError(f"{line!r} is not a name and its values, as in std=17,20")
        if name.lower() in (*BUILT_IN_AXES, *BUILT_IN_PLACEHOLDERS):
            raise InputError(f"{name} is a name of the plugin's own; choose another")
        values = found.setdefault(name, {})
        values.update(dict.fromkeys(values_in(text)))
        if len(values) > MOST_VALUES:
            raise InputError(f"{name} has more than {MOST_VALUES} values")
    return tuple(UserAxis(name, tuple(values)) for name, values in found.items())


def values_in(text: str) -> list[str]:
    """Commas separate them, or else spaces and semicolons do. Quotes keep a value whole."""
    text = text.strip().translate(_PLAIN_MARKS)
    text = text[1:-1] if text[:1] + text[-1:] == "[]" else text
    separators = "," if "," in re.sub(QUOTED, "", text, flags=re.X) else r"\s;"
    found = re.findall(rf"(?: {QUOTED} | [^{separators}] )+", text, re.X)
    values = [
        value[1:-1] if re.fullmatch(QUOTED, value, re.X) else value
        for value in filter(None, map(str.strip, found))
    ]
    if not values:
        raise InputError('there is no value; write an empty one as ""')
    for value in values:
        if any(unicodedata.category(mark) in ("Cc", "Cs") for mark in value):
            raise InputError(f"{value!r} holds a character that is not text")
    return values


_PLAIN_MARKS = str.maketrans("\u2018\u2019\u201c\u201d\uff0c\xa0", "''\"\", ", "\ufeff\u200b")


def placeholders_in(words: Iterable[str]) -> set[str]:
    return {name for word in words for name in _PLACEHOLDER.findall(word)}


def filled(text: str, values: Mapping[str, str]) -> str:
    """In one pass, so that a value stays text. Other braces are left as they are."""
    return _PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), text)


def filled_words(words: Iterable[str], values: Mapping[str, str]) -> tuple[str, ...]:
    """A word of which only an empty value is left is dropped."""
    return tuple(text for word in words if (text := filled(word, values)) or not word)
