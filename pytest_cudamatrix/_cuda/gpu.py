"""A GPU and its driver."""

from __future__ import annotations

from dataclasses import dataclass, replace

from .arch import Arch, ptx_runs_on
from .limits import Limits, limits_of
from .products import product_named
from .version import Version


@dataclass(frozen=True)
class Gpu:
    """A present or imagined GPU. `driver` is the newest CUDA version that its driver serves."""

    arch: Arch
    driver: Version
    name: str = ""
    index: int = 0
    uuid: str = ""
    # The lesser GPU, by name or architecture, beyond which it is not to be used.
    held_to: str = ""

    def __str__(self) -> str:
        own = f"{self.name} ({self.arch.sm})" if self.name else self.arch.sm
        return f"{own} held to {self._lesser}" if self.held_to else own

    @property
    def usable_arch(self) -> Arch:
        return self._lesser.arch if self._lesser else self.arch

    @property
    def usable_limits(self) -> Limits | None:
        own, lesser = limits_of(self.arch), self._lesser
        if own and lesser:
            return replace(
                lesser, shared_per_block=min(own.shared_per_block, lesser.shared_per_block)
            )
        return lesser or own

    def runs(self, code_path: Arch) -> bool:
        """Whether PTX for that architecture needs no lowering here."""
        return ptx_runs_on(code_path, self.arch) and ptx_runs_on(code_path, self.usable_arch)

    @property
    def _lesser(self) -> Limits | None:
        if not self.held_to:
            return None
        product = product_named(self.held_to)
        return limits_of(product.arch if product else Arch(self.held_to), product)
