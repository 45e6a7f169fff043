"""An nvcc line, fitted to a cell. It is narrowed and retargeted, but gains no code path."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .._base.errors import InputError
from .._binary.verdict import images_verdict
from .._build.nvcc.command import gencode
from .._cmdline.archs import ARCH_OPTIONS, asked_archs, asked_images
from .._cmdline.options import KEEPING, WRITING_MORE
from .._cmdline.parse import Option, expand_option_files, overridden_by, split_options
from .._cuda.arch import Arch, sass_runs_on
from .._cuda.arch_syntax import resolve_keyword
from .._cuda.image import Image
from .target import Target

_NO_CODE = frozenset({"-E", "-M", "-MM", "-dryrun", "-V", "-h", "-arch-ls", "-code-ls", "-cuda"})
# These make one image, or none.
_NO_FATBIN = _NO_CODE - {"-cuda"} | {"-ptx", "-cubin", "-ltoir", "-optix-ir"}
_SUFFIXES = {"-c": ".o", "-dc": ".o", "-cubin": ".cubin", "-ptx": ".ptx", "-fatbin": ".fatbin"}
_NOT_ABOUT_THE_SOURCE = {
    "",
    "-o",
    "-run",
    "-dlto",
    "-lib",
    *_SUFFIXES,
    *WRITING_MORE,
    *ARCH_OPTIONS,
}


@dataclass(frozen=True)
class Fitted:
    arguments: tuple[str, ...]
    # The cell's code path, and one more image of it: for the present GPU, or PTX to be lowered.
    retargeted: tuple[Arch, Image] | None = None
    output: Path | None = None
    # For a lone cubin that can't run here: a line to be given an output. That is its PTX, or
    # for a device link the same link for the present GPU.
    again: tuple[str, ...] = ()
    # The files that it links, but for the toolkit's own.
    linked: tuple[Path, ...] = ()
    # It has its own use for nvcc's intermediate files.
    keeps_files: bool = False
    # By their full paths. A line that only preprocesses or links has none.
    sources: tuple[str, ...] = ()
    is_relocatable: bool = False
    links_device_code: bool = False
    # ptxas is to tell of spills, and the line has not asked it to.
    hides_usage: bool = False
    # It runs the program or reads standard input, so it can be started only once, as it is.
    is_interactive: bool = False
    # Each source gives a file like `output`, under its own name.
    is_for_each_source: bool = False
    # The options with which a source can be compiled again, for another target and output.
    flags: tuple[str, ...] | None = None
    # What adds the `retargeted` image, for another compiler than nvcc.
    retargeting_flag: str = ""


def fitted(
    arguments: Sequence[str], folder: Path, ambient: Sequence[str], target: Target
) -> Fitted:
    """`ambient` is what nvcc's variables add. A line that we can't read is left to nvcc."""
    try:
        options = split_options(expand_option_files(arguments, folder))
        files = {str(folder / (option.value or "")) for option in options if not option.name}
        is_flagged = target.flagged_sources is None or not files.isdisjoint(target.flagged_sources)
        if target.cell_flags and files and is_flagged:
            arguments = overridden_by(arguments, target.cell_flags)
            options = split_options(expand_option_files(arguments, folder))
    except InputError:
        return Fitted((*arguments, *target.cell_flags))
    values = {option.name: option.value for option in options}
    inputs = [option.value or "" for option in options if not option.name]
    is_cuda = values.get("-x") == "cu"
    sources = [name for name in inputs if is_cuda or name.endswith((".cu", ".ptx"))]
    once = "-run" in values or any(option.tokens == ("-",) for option in options)
    added = _unset(target.flags, [*options, *split_options(ambient)]) if inputs else []
    if target.built_for:
        target = replace(target, present=target.built_for)
    line = _for_cell([*arguments, *added], folder, ambient, target)
    said = " ".join(o.value or "" for o in options if o.name == "-Xptxas").replace(",", " ")
    tells = "-res-usage" in values or {"-v", "--verbose"} & set(said.split())
    rdc = ["-rdc=true"] * ("-dc" in values)
    assembles = bool(sources) and not once and not values.keys() & (_NO_FATBIN - {"-cubin"})
    return replace(
        line,
        retargeted=None if once else line.retargeted,
        sources=() if values.keys() & _NO_CODE else tuple(str(folder / name) for name in sources),
        is_relocatable=bool(values.keys() & {"-dc", "-ewp"}) or values.get("-rdc") == "true",
        links_device_code="-dlink" in values or (not sources and "-dlto" in values),
        linked=(*(folder / n for n in inputs if n not in sources), *_archives(options, folder)),
        keeps_files=any(o.name in KEEPING for o in (*options, *split_options(ambient))),
        hides_usage=assembles and not tells,
        is_interactive=once,
        flags=(*_tokens(o for o in options if o.name not in _NOT_ABOUT_THE_SOURCE), *added, *rdc),
        is_for_each_source="-o" not in values and bool(values.keys() & _SUFFIXES.keys()),
    )


def _archives(options: Sequence[Option], folder: Path) -> list[Path]:
    places, names = (
        [item for o in options if o.name == name for item in (o.value or "").split(",")]
        for name in ("-L", "-l")
    )
    files = (folder / place / f"lib{name}.a" for name in names for place in places)
    return list(filter(os.path.isfile, files))


def _unset(flags: Sequence[str], options: Sequence[Option]) -> list[str]:
    """The flags for whose options the line has no value of its own."""

    def key(option: Option) -> tuple[str, str]:
        passed_on = option.name.startswith("-X")
        return option.name, (option.value or "").split("=")[0].rstrip("0123") * passed_on

    own = set(map(key, options))
    return _tokens(option for option in split_options(flags) if key(option) not in own)


def _for_cell(
    arguments: Sequence[str], folder: Path, ambient: Sequence[str], target: Target
) -> Fitted:
    try:
        options = split_options(expand_option_files(arguments, folder))
        if _arch_options(options) == _arch_options(typed := split_options(arguments)):
            written = typed
        else:
            written = options
        names, output = {option.name for option in options}, _output(options, folder)
        if _arch_options(split_options(ambient)):
            return Fitted(tuple(arguments), output=output)
        native = [f"-arch={target.arch.sm}"]
        if target.as_list and not names & _NO_FATBIN:
            native = target.as_list.nvcc_flags
        line = [t for o in written for t in (native if _is_native(o) else o.tokens)]
        if target.as_list:
            return Fitted(tuple(line), output=output)
        if "-cubin" in names:
            expanded = split_options(expand_option_files(line, folder))
            return Fitted(tuple(line), output=output, again=_again(expanded, target))
        images = [] if names & _NO_FATBIN or asked_archs(options).lto else _images(options, target)
    except InputError:
        return Fitted(tuple(arguments))
    verdict = images_verdict([image for _, image in images], target.gpu)
    if not verdict.loads:
        return Fitted(tuple(line), output=output)
    own = Image("sass" if verdict.via == "native" else "ptx", verdict.arch or target.arch)
    path = next(virtual for virtual, image in images if image == own)
    kept = [i for virtual, i in images if virtual == path and (i == own or i.kind == "ptx")]
    line = _tokens(option for option in written if option.name not in ARCH_OPTIONS)
    line += [gencode(path, image) for image in dict.fromkeys(kept)]
    added = _retargeted(own, path, target)
    return Fitted(tuple(line), (path, added) if added and added not in kept else None, output)


def _again(options: Sequence[Option], target: Target) -> tuple[str, ...]:
    rest = [option for option in options if option.name not in {"-o", *WRITING_MORE}]
    if target.is_present:
        return ()
    if not any(option.name == "-dlink" for option in rest):
        return (*_tokens(option for option in rest if option.name != "-cubin"), "-ptx")
    for path, image in _images(options, target):
        added = _retargeted(image, path, target) if image.kind == "sass" else None
        if added and added.kind == "sass":
            line = _tokens(option for option in rest if option.name not in ARCH_OPTIONS)
            return (*line, gencode(path, added))
    return ()


def _retargeted(own: Image, path: Arch, target: Target) -> Image | None:
    present, toolkit = target.present, target.toolkit
    if target.why_absent or target.is_present or present is None or toolkit is None:
        return None
    if not present.runs(path):
        return Image("ptx", path)
    runs_as_it_is = own.kind == "sass" and sass_runs_on(own.arch, present.arch)
    return (
        Image("sass", present.arch) if present.arch in toolkit.archs and not runs_as_it_is else None
    )


def _images(options: Sequence[Option], target: Target) -> list[tuple[Arch, Image]]:
    images = asked_images(options)
    if (keyword := asked_archs(options).keyword) and target.toolkit:
        archs = resolve_keyword(keyword, target.toolkit.archs, [target.arch])
        images += [(arch, Image("sass", arch)) for arch in archs.sass]
        images += [(arch, Image("ptx", arch)) for arch in archs.ptx]
    return images


def _is_native(option: Option) -> bool:
    return (option.name, option.value) == ("-arch", "native")


def _arch_options(options: Sequence[Option]) -> list[Option]:
    return [option for option in options if option.name in ARCH_OPTIONS]


def _tokens(options: Iterable[Option]) -> list[str]:
    return [token for option in options for token in option.tokens]


def _output(options: Sequence[Option], folder: Path) -> Path | None:
    values = {option.name: option.value for option in options}
    if named := values.get("-o"):
        return folder / named
    source = next((o.value for o in options if not o.name and o.value), None)
    suffix = next((_SUFFIXES[name] for name in _SUFFIXES if name in values), None)
    if source is None or (suffix is None and values.keys() & _NO_FATBIN):
        return None
    return (
        folder / (values.get("-odir") or "") / (Path(source).stem + suffix if suffix else "a.out")
    )
