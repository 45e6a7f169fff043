"""The questions of the stand-in compilers: nvcc, ptxas and NVRTC, and a project's host compiler."""

from __future__ import annotations

import contextlib
import marshal
import os
from collections.abc import Iterator

from .._binary.cubin import Cubin
from .._binary.window import Unreadable, of_bytes
from .._build.invoke import machine_fault
from .._cmdline.parse import overridden_by
from .._cuda.image import Image
from .._verdict.observation import Compile, Observation
from .cubin_cache import CubinCache
from .cupy_cache import CupyCache
from .images import pieces_of
from .preload import Events
from .server import Answer, Peer, Question
from .target import Target
from .tool_call import Invocation, ProjectBuild, Result, ToolCall
from .triton_shared import TritonCompile


class Compiles:
    """Each public method answers the verb of its name."""

    def __init__(
        self,
        target: Target,
        cubins: CubinCache,
        seen: Observation,
        build: ProjectBuild | None,
        events: Events,
        cupy: CupyCache,
    ) -> None:
        self._target, self._cubins, self._seen, self._build = target, cubins, seen, build
        self._events, self._cupy = events, cupy
        self._calls: dict[Peer, ToolCall] = {}
        self._tritons: list[TritonCompile] = []

    def collect(self) -> None:
        """Not a verb. Goes through what CuPy and Triton have stored meanwhile."""
        self._cupy.withdraw()
        places = (
            {id(each): place for place, each in enumerate(self._seen.compiles)}
            if self._tritons
            else {}
        )
        while self._tritons:
            made = self._tritons.pop()
            if id(made.seen) in places:
                self._seen.compiles[places[id(made.seen)]] = made.completed()

    def plan(self, question: Question) -> Answer:
        # A program that only launches need not wait for these.
        from .compiler_call import CompilerCall
        from .downloads import Download

        call, peer = Invocation(**marshal.loads(question.parts[0])), question.peer
        if self._build and os.path.basename(call.argv[0]) in ("git", "cmake"):
            self._calls[peer] = Download(call, self._build, peer)
        else:
            self._calls[peer] = CompilerCall(
                call, self._target, self._cubins, self._seen, self._build, peer
            )
        peer.callback(self._calls.pop, peer)
        if not self._build and os.path.basename(call.argv[0]) == "nvcc":
            self._cupy.distrust()  # Outside a project's build, nvcc is not traced.
        with self._noting_a_full_disk():
            return Answer(data=marshal.dumps(tuple(self._calls[peer].plan())))
        return Answer()

    def finished(self, question: Question) -> Answer:
        result = Result(*marshal.loads(question.parts[0]))
        # Its job slot and its turn at the cache are given up before its caller hears of it.
        with question.peer, self._noting_a_full_disk():
            result = (call := self._calls[question.peer]).finish(result)
            self._tritons += getattr(call, "tritons", [])
        return Answer(data=marshal.dumps(tuple(result)))

    def nvrtc_flags(self, question: Question) -> Answer:
        """The options that NVRTC is to get in place of the caller's, if the cell has flags."""
        given, flags = [*map(os.fsdecode, question.parts)], self._target.cell_flags
        self._cupy.nvrtc_given([*given, *flags])
        if not flags or self._target.flagged_sources is not None:
            return Answer()
        options = overridden_by(given, flags)
        return Answer(len(options), data=b"".join(os.fsencode(each) + b"\0" for each in options))

    def nvrtc(self, question: Question) -> Answer:
        ptx, cubin = question.parts
        self._events.collect()  # Its headers have to be known before CuPy stores the kernel.
        self._cubins.grows()
        images: tuple[Image, ...] = ()
        with contextlib.suppress(Unreadable):
            images = tuple(piece.image for piece in pieces_of(cubin or ptx))
            if ptx and cubin and not self._target.is_present:
                self._cubins.keep_ptx(Cubin(of_bytes(cubin)), ptx)
        self._seen.compiles.append(Compile((), images, question.numbers[0] != 0))
        return Answer()

    @contextlib.contextmanager
    def _noting_a_full_disk(self) -> Iterator[None]:
        """A compile that we could not follow was not checked either."""
        try:
            yield
        except ConnectionError:
            raise
        except OSError as error:
            self._seen.errors.append(machine_fault(error))
