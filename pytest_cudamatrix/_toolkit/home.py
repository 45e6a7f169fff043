"""A toolkit in NVIDIA's usual layout, as a folder of links, with whatever makes it work here."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from .._os.tempdirs import kept_folder
from . import layout
from .glibc import MATH_HEADER, clashing_functions, mended
from .host_compiler import default_host
from .toolkit import Toolkit, find_tool

# A link's target, or a file's content, by its path in the folder.
Plan = dict[str, Path | bytes]

_TOOLS = (
    "nvcc ptxas fatbinary nvlink cudafe++ bin2c __nvcc_device_query tileiras cuobjdump nvdisasm "
    "nvprune cu++filt compute-sanitizer cuda-gdb"
)
_LIBRARY = re.compile(r"lib(?:cu(?!rl|ps)|nv|npp|OpenCL).*")
_PROFILE = """
TOP              = $(_HERE_)/..
CICC_PATH        = $(TOP)/nvvm/bin
NVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice
LD_LIBRARY_PATH += $(TOP)/lib64:
PATH            += $(TOP)/host:$(CICC_PATH):$(_HERE_):
INCLUDES        +=  "-I$(TOP)/include" $(_SPACE_)
LIBRARIES        =+ $(_SPACE_) "-L$(TOP)/lib64/stubs" "-L$(TOP)/lib64"
CUDAFE_FLAGS    +=
PTXAS_FLAGS     +=
"""
_CCCL = 'SYSTEM_INCLUDES +=  "-isystem" "$(TOP)/include/cccl" $(_SPACE_)\n'


def with_home(toolkit: Toolkit, others: Sequence[Toolkit] = ()) -> Toolkit:
    """The toolkit with its `home`. What it lacks is taken from `others` of the same version."""
    plan, notes = _links(toolkit), []
    for other in others:
        lent = {name: part for name, part in _links(other).items() if name not in plan}
        plan |= lent
        if any(name.startswith(("include", "lib64")) for name in lent):
            notes.append(f"headers and libraries that it lacks come from {other.root}")
    host, substituted = default_host(toolkit) if toolkit.nvcc else (None, "")
    if host and (functions := clashing_functions(toolkit, host)):
        crt = toolkit.include_dirs[0] / "crt"
        del plan["include/crt"]
        plan |= {f"include/crt/{entry.name}": entry for entry in layout.children(crt)}
        plan[f"include/{MATH_HEADER}"] = mended((crt.parent / MATH_HEADER).read_bytes(), functions)
        names = ", ".join(functions)
        notes.append(
            f"glibc is newer than it; using a copy of {MATH_HEADER} that agrees on {names}"
        )
    if not (notes or substituted) and _is_usual(toolkit):
        return toolkit
    if host and (substituted or host.path.parent in toolkit.tool_dirs):
        for name in ("gcc", "g++"):
            program = host.path if substituted else host.path.with_name(name)
            plan[f"host/{name}"] = f'#!/bin/sh\nexec "{program}" "$@"\n'.encode()
    if toolkit.nvcc:
        plan["bin/nvcc.profile"] = (_PROFILE + _CCCL * ("include/cccl" in plan)).encode()
    try:
        home = _made(toolkit, plan)
    except OSError:  # A full disk. Builds that need no mending can still go on.
        return toolkit
    if not notes:
        return replace(toolkit, home=home)
    return replace(
        toolkit,
        home=home,
        notes=tuple(notes),
        nvcc=toolkit.nvcc and home / "bin" / "nvcc",
        include_dirs=layout.with_companions(home / "include"),
        tool_dirs=(*toolkit.tool_dirs, home / "bin"),
        library_dir=home / "lib64",
        link_flags=(f"-Xlinker=-rpath={home / 'lib64'}",),
    )


def with_additions(toolkit: Toolkit, added: Plan) -> Toolkit:
    """The toolkit with a home like its own, but for these files."""
    home, plan = toolkit.home or toolkit.root, Plan()
    for entry in layout.children(home):
        if entry.name in ("bin", "include", "lib64"):
            plan |= {f"{entry.name}/{e.name}": e for e in layout.children(entry) if e.exists()}
        elif entry.name != "lib":
            plan[entry.name] = entry
    if stubs := plan.pop("lib64/stubs", None):
        plan |= {f"lib64/stubs/{e.name}": e for e in layout.children(Path(str(stubs)))}
    return replace(toolkit, home=_made(toolkit, plan | added))


def _is_usual(toolkit: Toolkit) -> bool:
    wanted = ["bin/nvcc", "include/cuda_runtime.h", "lib64/libcudart.so"]
    wanted += [f"lib64/{toolkit.nvrtc.name}"] if toolkit.nvrtc else []
    return all((toolkit.root / name).exists() for name in wanted)


def _links(toolkit: Toolkit) -> Plan:
    root, plan = toolkit.root, Plan()

    def link(folder: str, entries: Iterable[Path | None]) -> None:
        for entry in entries:
            if entry and entry.exists():
                plan.setdefault(f"{folder}/{entry.name}", entry)

    link("bin", (toolkit.nvcc, toolkit.nvcc and toolkit.nvcc.with_name("crt")))
    link("bin", (find_tool(toolkit, name) for name in _TOOLS.split()))
    link("nvvm/bin", [find_tool(toolkit, "cicc")])
    link("nvvm", (toolkit.libdevice_dir, root / "nvvm" / "include"))
    foreign = [target / "include" for target in layout.children(root / "targets")]
    for number, tree in enumerate(toolkit.include_dirs):
        if number and (tree.name == "cccl" or tree in foreign):
            continue
        shared = (tree / "stdio.h").exists() or (tree / "zlib.h").exists()
        names = (entry for entry in layout.children(tree) if entry.suffix != ".py")
        link(
            "include",
            (e for e in names if not shared or layout.CUDA_HEADER.match(e.name + "/" * e.is_dir())),
        )
    # NVIDIA's wheels for CUDA 12 keep each library in a package of its own.
    siblings = layout.children(root.parent) if root.name == "cuda_nvrtc" else []
    link("include", (e for sibling in siblings for e in (sibling / "include").glob("*.h*")))
    folders = [toolkit.library_dir, *layout.library_dirs(root), *(s / "lib" for s in siblings)]
    libraries = [entry for folder in filter(None, folders) for entry in layout.children(folder)]
    libraries += layout.children(root / "nvvm" / "lib64")
    if toolkit.nvrtc:
        own = [e for e in layout.children(toolkit.nvrtc.parent) if e.name.startswith("libnvrtc")]
        libraries = own + [entry for entry in libraries if not entry.name.startswith("libnvrtc")]
    link("lib64", (entry for entry in libraries if _LIBRARY.fullmatch(entry.name)))
    link(
        "lib64/stubs",
        (e for entry in libraries if entry.name == "stubs" for e in layout.children(entry)),
    )
    link("lib64", (entry for entry in libraries if entry.name == "cmake" and root != Path("/usr")))
    # Wheels can't hold links, so they lack the libcudart.so that -lcudart looks for.
    for name, library in list(plan.items()):
        if ".so." in name and "builtins" not in name:
            plan.setdefault(name.partition(".so.")[0] + ".so", library)
    plan |= {
        f"nvvm/{name}": part for name, part in plan.items() if name.startswith("lib64/libnvvm.")
    }
    return plan


def _made(toolkit: Toolkit, plan: Plan) -> Path:
    """The folder is named for its plan, so it never has to change."""
    digest = hashlib.sha256(repr(sorted(plan.items())).encode(errors="replace")).hexdigest()
    home = kept_folder("homes") / f"cuda-{toolkit.version}-{digest[:12]}"
    if all(os.path.lexists(home / name) for name in plan) and home.is_dir():
        return home
    draft = Path(tempfile.mkdtemp(dir=home.parent))
    try:
        for folder in {"bin", "include", "lib64", *map(os.path.dirname, plan)}:
            (draft / folder).mkdir(parents=True, exist_ok=True)
        (draft / "lib").symlink_to("lib64")
        for name, part in plan.items():
            if isinstance(part, bytes):
                (draft / name).write_bytes(part)
                (draft / name).chmod(0o755)
            else:
                (draft / name).symlink_to(part)
        draft.chmod(0o755)
        if not all(os.path.lexists(home / name) for name in plan):
            shutil.rmtree(home, ignore_errors=True)
        draft.rename(home)
    except OSError:
        if not home.is_dir():  # Else another process has just made it.
            raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return home
