"""One GPU architecture, and which GPUs its code runs on."""

from __future__ import annotations

import re

from .ordered import OrderedText
from .version import Version

_ARCH = re.compile(r"(?:sm_?|compute_|lto_)?([1-9]\d?)\.?(\d)([af]?)", re.ASCII)

# Integrated parts take no machine code from their discrete siblings, nor give them any.
_TEGRA = frozenset({32, 53, 62, 72, 87, 101, 110})


class Arch(OrderedText):
    """A GPU architecture such as "80" or "90a": a string that orders as a number."""

    number: int
    suffix: str

    def __new__(cls, text: object) -> Arch:
        match = _ARCH.fullmatch(str(text).strip().lower())
        if not match:
            raise ValueError(f"{text!r} is not a GPU architecture such as 80 or 90a")
        self = super().__new__(cls, "".join(match.groups()))
        self.number, self.suffix = int(match[1] + match[2]), match[3]
        return self

    def __int__(self) -> int:
        return self.number

    @property
    def sort_key(self) -> tuple[int, int]:
        return self.number, ("", "f", "a").index(self.suffix)

    @property
    def major(self) -> int:
        return self.number // 10

    @property
    def minor(self) -> int:
        return self.number % 10

    @property
    def base(self) -> Arch:
        """The same architecture without its `a` or `f`."""
        return Arch(self.number) if self.suffix else self

    @property
    def sm(self) -> str:
        return f"sm_{self}"

    @property
    def compute(self) -> str:
        return f"compute_{self}"

    @property
    def dotted(self) -> str:
        return f"{self.major}.{self.minor}{self.suffix}"


def same_gpu(one: Arch, other: Arch) -> bool:
    """CUDA 13 renamed Thor from 101 to 110."""
    return one.number == other.number or {one.number, other.number} == {101, 110}


def sass_runs_on(image: Arch, gpu: Arch, driver: Version | None = None) -> bool:
    """Whether machine code for `image` runs on `gpu`; without a `driver`, under any."""
    if same_gpu(image, gpu):
        return True
    if gpu.number == 87 and image.number in (80, 86):
        return driver is not None and driver >= (13, 2)
    if image.suffix == "a" or _TEGRA & {image.number, gpu.number}:
        return False
    return image.major == gpu.major and image.minor <= gpu.minor


def ptx_runs_on(image: Arch, gpu: Arch) -> bool:
    """Whether PTX for `image` can be compiled for `gpu`, its ISA version aside."""
    return (
        sass_runs_on(image, gpu)
        if image.suffix
        else image.number <= gpu.number or same_gpu(image, gpu)
    )
