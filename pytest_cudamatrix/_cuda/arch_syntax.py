"""SM lists in the spellings of the CUDA samples, PyTorch, CMake and nvcc."""

from __future__ import annotations

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from .._base.diagnosis import Diagnosis
from .._base.errors import InputError
from .._base.text import items
from .arch import Arch
from .arch_list import ArchList, plain_list
from .products import advice_on_name, joined_names, product_named

KEYWORDS = ("native", "all", "all-major")

_TORCH_NAMES = {
    "kepler+tesla": "3.7",
    "kepler": "3.5+ptx",
    "maxwell+tegra": "5.3",
    "maxwell": "5.0 5.2+ptx",
    "pascal": "6.0 6.1+ptx",
    "volta+tegra": "7.2",
    "volta": "7.0+ptx",
    "turing": "7.5+ptx",
    "ampere+tegra": "8.7",
    "ampere": "8.0 8.6+ptx",
    "ada": "8.9+ptx",
    "hopper": "9.0+ptx",
    "blackwell+tegra": "11.0",
    "blackwell": "10.0 10.3 12.0 12.1+ptx",
}
_ITEM = re.compile(
    r"(?P<prefix>sm_?|compute_)(?P<named>[1-9]\d{1,2}[af]?)"
    r"|(?P<arch>[1-9]\d?(?P<dot>\.)?\d[af]?)(?P<mark>\+ptx|-real|-virtual)?",
    re.ASCII,
)


class MalformedList(InputError):
    """An SM list that can't be read."""

    def __init__(self, summary: str, fix: str) -> None:
        self.diagnosis = Diagnosis("arch-malformed", summary, fix=fix)
        super().__init__(f"arch-malformed: {summary}; {fix}")


@dataclass
class _Reading:
    sass: set[Arch] = field(default_factory=set)
    ptx: set[Arch] = field(default_factory=set)
    bare: set[Arch] = field(default_factory=set)
    dialects: set[str] = field(default_factory=set)

    def add(self, item: str) -> None:
        match = _ITEM.fullmatch(item.lower())
        arch = Arch(match["named"] or match["arch"]) if match else None
        if match is None or arch is None or not _plausible(arch):
            raise MalformedList(f"{item!r} is not a GPU architecture", _likely_meaning(item))
        prefix, mark = match["prefix"], match["mark"]
        if not (prefix or mark or match["dot"]):
            self.bare.add(arch)
            return
        self.dialects.add("cmake" if mark in ("-real", "-virtual") else "exact")
        virtual = prefix == "compute_" or mark == "-virtual"
        if not virtual:
            self.sass.add(arch)
        if virtual or mark == "+ptx":
            self.ptx.add(arch)

    def finish(self, text: str) -> ArchList:
        if not self.dialects:
            return plain_list(self.bare)
        sass = self.sass | self.bare
        meanings = [self.ptx | self.bare] if "cmake" in self.dialects else []
        if "exact" in self.dialects:
            meanings += [self.ptx, self.ptx | (self.bare & {max(sass | self.ptx)})]
        if any(meaning != meanings[0] for meaning in meanings):
            arch = max(self.bare - self.ptx)
            raise MalformedList(
                f"{text!r} mixes spellings, so it is unclear whether {arch} should have PTX",
                f"keep to one spelling, or write {arch.sm} or {arch.dotted}+PTX",
            )
        return ArchList(tuple(sass), tuple(meanings[0]))


def parse_list(text: str) -> ArchList | str:
    """One SM list; or one of `KEYWORDS`, which `resolve_keyword` turns into a list."""
    words = items(joined_names(re.sub(r"\s*\+\s*", "+", text)))
    if not words:
        raise MalformedList("the SM list is empty", "give architectures such as 80,90")
    lowered = {word.lower().replace("_", "-") for word in words}
    if keywords := sorted(lowered.intersection(KEYWORDS)):
        if len(lowered) > 1:
            raise MalformedList(
                f"{keywords[0]!r} stands for a whole list and can't be mixed with other items",
                "separate lists with a vertical bar, as in native|80,90",
            )
        return keywords[0]
    if any(map(product_named, words)):
        return _with_products(words)
    reading = _Reading()
    for word in words:
        name = word.lower().removesuffix("+ptx")
        for item in _TORCH_NAMES.get(name, word).split():
            reading.add(item)
        if name in _TORCH_NAMES and name != word.lower():
            reading.add(_TORCH_NAMES[name].split()[-1].removesuffix("+ptx") + "+ptx")
    return reading.finish(text)


def _with_products(words: Sequence[str]) -> ArchList:
    """A product counts as the number of its architecture."""
    products = [product for word in words if (product := product_named(word))]
    others = [word for word in words if not product_named(word)]
    named = {(product.arch, product.name) for product in products}
    named |= {(arch, "") for word in others for arch in parse_explicit(word)}
    archs = parse_explicit(",".join([*(product.arch for product in products), *others]))
    text = ",".join(dict.fromkeys([*(product.name for product in products), *others]))
    return replace(archs, _named=tuple(sorted(named)), _text=text)


def parse_lists(text: str) -> list[ArchList | str]:
    """Several SM lists, separated by vertical bars."""
    return [parse_list(part) for part in text.split("|")]


def parse_explicit(text: str) -> ArchList:
    """One SM list that spells out its architectures."""
    parsed = parse_list(text)
    if isinstance(parsed, str):
        raise InputError(f"{parsed!r} depends on a toolkit or GPU; spell the list out, as in 80,90")
    return parsed


def resolve_keyword(keyword: str, targets: Sequence[Arch], gpus: Sequence[Arch]) -> ArchList:
    """What nvcc means by a keyword, given its toolkit's targets and the present GPUs."""
    if keyword == "native":
        if not gpus:
            raise InputError(
                "arch-undetected: 'native' needs a GPU, and none is usable here; "
                "name the architectures, as in 80,90"
            )
        return ArchList(tuple(gpus))
    plain = sorted(arch for arch in targets if not arch.suffix)
    # Thor's sm_110 counts as a major, as it does for nvcc. The oldest target always counts.
    majors = [arch for arch in plain if arch.minor == 0 or arch == plain[0]]
    return plain_list(majors) if keyword == "all-major" else ArchList((*plain,), (*majors[-1:],))


def _plausible(arch: Arch) -> bool:
    looks_like_the_macro = arch.number >= 300 and arch.minor == 0
    lowest = {"": 20, "a": 90, "f": 100}[arch.suffix]
    return arch.number >= lowest and not looks_like_the_macro


def _likely_meaning(item: str) -> str:
    word = item.lower()
    if names := difflib.get_close_matches(word, [*_TORCH_NAMES, *KEYWORDS], 1, 0.75):
        return f"did you mean {names[0]}?"
    if ":" in word or re.fullmatch(r"(?!sm|compute)[a-z]+\d[\w-]*", word):
        return advice_on_name(word)
    if word.strip("_") in ("sm", "compute"):
        return f"its number is missing, as from an unset variable; write {word.strip('_')}_80"
    digits = re.sub(r"^(sm|compute)[_-]?", "", word).translate(str.maketrans("oli", "011"))
    match = re.match(r"([1-9]\d{0,3})(?:[._](\d))?", digits, re.ASCII)
    if not match:
        return "write architectures such as 80, 8.6+PTX, 90-real or sm_90a"
    number = int(match[1] + (match[2] or ""))
    number = number * 10 if number < 20 else number // 10 if number >= 300 else number
    if not 20 <= number < 300:
        return "separate the architectures, as in 80,90"
    guess = Arch(number).dotted if re.search(r"\d\.", word) else str(number)
    if re.fullmatch(r"[\d.]+[af]", digits):
        return f"did you mean {guess}? The suffix a starts at 90, and f at 100"
    return f"did you mean {guess}?"
