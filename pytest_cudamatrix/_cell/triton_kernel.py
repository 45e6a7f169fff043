"""A `@triton.jit` function, compiled for a cell by Triton and the cell's ptxas."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from .._base.diagnosis import Diagnosis
from .._base.errors import BuildError, InputError, Unsupported
from .._binary.fatbin_write import join_entries, make_entry
from .._binary.read import read_binary, read_kernels
from .._build.artifact import Artifact
from .._build.warnings import kernel_resources
from .._cuda.arch import Arch
from .._cuda.limits import limits_of
from .._cuda.occupancy import Footprint
from .._cuda.refusals import Launch, refusal_of
from .._cuda.resources import Resources
from .._matrix.cell_spec import CellSpec
from .._standin.cubin_cache import CubinCache
from .._standin.images import pieces_of
from .._standin.triton_shared import with_shared
from .._toolkit.toolkit import Toolkit, find_tool

_ALIGNED = ":16"


@dataclass(frozen=True)
class TritonKernel:
    function: Any
    signature: Mapping[str, str]
    constants: Mapping[str, object]
    options: Mapping[str, object]

    def __post_init__(self) -> None:
        from triton.backends.nvidia.compiler import CUDAOptions

        if not isinstance(self.function, sys.modules["triton"].JITFunction):
            raise InputError(
                "build() takes one configuration of a @triton.jit function. Of an autotuned kernel "
                "give its .fn, with constants= and options=; and unset TRITON_INTERPRET"
            )
        known = dict.fromkeys(("signature", "constants"), self.function.arg_names)
        known["options"] = [field.name for field in fields(CUDAOptions)]
        for name, names in known.items():
            if not isinstance(given := getattr(self, name), Mapping):
                raise InputError(f"{name}= takes a dict, not a {type(given).__name__}")
            if unknown := [key for key in given if key not in names]:
                raise InputError(f"{name}= has {unknown[0]!r}; it takes {', '.join(names)}")

    def build(self, spec: CellSpec) -> Artifact:
        assert spec.toolkit is not None and spec.archs is not None
        toolkit, entries, needs = spec.toolkit, [], {}
        for arch in dict.fromkeys(each.base for each in spec.archs):
            compiled = self._compiled(arch, toolkit)
            (cubin,) = pieces_of(compiled.asm["cubin"])
            entries.append(make_entry(cubin.image, cubin.data, toolkit.version))
            needs[arch] = compiled.metadata.shared
        path = CubinCache().file_of(join_entries(entries), "fatbin")
        kernels = read_kernels(path)
        rows = [with_shared(r, needs[Arch(r.arch).base]) for r in kernel_resources(kernels, "")]
        for row in rows:
            _check_shared_memory(row, spec)
        signatures = {
            k.name: [(p.size, p.kind) for p in k.params] for ks in kernels.values() for k in ks
        }
        return Artifact(path, "fatbin", read_binary(path).images, "", {}, signatures, (*rows,), ())

    def _source(self) -> Any:
        """Pointers are aligned, as allocations are. Without that Triton would use less memory."""
        from triton.compiler import ASTSource

        signature, constants, attributes = {}, dict(self.constants), {}
        for place, parameter in enumerate(self.function.params):
            name, kind = parameter.name, self.signature.get(parameter.name)
            if parameter.is_constexpr and parameter.has_default:
                constants.setdefault(name, parameter.default)
            if name in constants:
                signature[name] = "constexpr"
            elif parameter.is_constexpr or kind == "constexpr":
                raise InputError(f"constants= lacks a value for {name}")
            elif not isinstance(kind, str):
                raise InputError(f"signature= lacks the type of {name}, such as '*fp16' or 'i32'")
            else:
                signature[name] = kind.removesuffix(_ALIGNED)
                if kind.startswith("*") or kind.endswith(_ALIGNED):
                    attributes[place,] = [["tt.divisibility", 16]]
        return ASTSource(self.function, signature, constants, attributes)

    def _compiled(self, arch: Arch, toolkit: Toolkit) -> Any:
        import triton
        from triton.backends.compiler import GPUTarget

        ptxas, source, knobs = find_tool(toolkit, "ptxas"), self._source(), triton.knobs
        if ptxas is None:
            raise Unsupported(f"Triton needs the ptxas of {toolkit}, which is not here")
        cubins = CubinCache()
        cubins.grows()
        with knobs.nvidia.scope(), knobs.cache.scope(), knobs.runtime.scope():
            knobs.nvidia.ptxas = knobs.nvidia.ptxas_blackwell = str(ptxas)
            knobs.runtime.override_arch = None
            # Triton asks for the version of ptxas only once, so its keys can't tell toolkits apart.
            digest = hashlib.sha256(toolkit.fingerprint.encode()).hexdigest()[:16]
            knobs.cache.dir = str(cubins.folder / f"triton-{digest}")
            try:
                return triton.compile(source, GPUTarget("cuda", arch.number, 32), {**self.options})
            except Exception as error:
                raise BuildError(_diagnosis(error, source.name, arch), log=str(error)) from None


def _diagnosis(error: Exception, name: str, arch: Arch) -> Diagnosis:
    from .._diagnose.explain import explain_text

    said = f"{type(error).__name__}: {error}\n{error.__cause__ or ''}"
    lines = tuple(line[:300] for line in said.splitlines() if line.strip())[-6:]
    summary, fix = (
        f"Triton can't compile {name} for {arch.sm}",
        "correct the kernel or its arguments",
    )
    return next(iter(explain_text(said)), Diagnosis("source-error", summary, lines, fix))


def _check_shared_memory(row: Resources, spec: CellSpec) -> None:
    limits = limits_of(Arch(row.arch), spec.product)
    launch = Launch(row.kernel, Footprint(), (1, 1, 1), (1, 1, 1), row.shared_bytes)
    if refusal := limits and refusal_of(launch, limits):
        fix = "use smaller blocks or a lower num_stages on this GPU"
        found = refusal.diagnosis
        raise BuildError(Diagnosis(found.code, found.summary, found.evidence[1:], fix))
