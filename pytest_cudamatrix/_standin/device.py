"""The stand-in driver's questions about the device, and about what fits on it."""

from __future__ import annotations

import struct
from dataclasses import replace

from .._base.diagnosis import Diagnosis
from .._cuda.limits import LIMITS, Limits, reserved_shared
from .._cuda.occupancy import Footprint, blocks_per_sm, most_threads, spare_shared
from .._cuda.refusals import (
    COOPERATIVE_TOO_LARGE,
    INVALID_CLUSTER,
    INVALID_VALUE,
    OUT_OF_RESOURCES,
    Launch,
    is_accepted_elsewhere,
    refusal_of,
    unportable_cluster,
)
from .._verdict.observation import Observation
from .images import NO_BINARY
from .loads import Deny, Loads
from .server import Answer, Question
from .target import Target

_STANDING_IN, _NO_GPU, _ASK_IN_FULL = 1, 2, -1
# Of a function, from cuda.h.
_MAX_THREADS, _STATIC_SHARED, _REGISTERS, _BINARY_VERSION, _MAX_DYNAMIC_SHARED = 0, 1, 4, 6, 8
_REQUIRED_CLUSTER = (11, 12, 13)


def _device_attributes(limits: Limits) -> dict[int, int | None]:
    """By their numbers in cuda.h. None leaves one as the present GPU has it."""
    since_80, since_90 = (None if limits.arch.major >= major else 0 for major in (8, 9))
    return {
        12: limits.registers_per_block,
        16: limits.sm_count,
        39: limits.threads_per_sm,
        75: limits.arch.major,
        76: limits.arch.minor,
        81: limits.shared_per_sm,
        95: None if limits.arch.major >= 6 else 0,  # Cooperative launches.
        97: limits.shared_per_block,
        106: limits.blocks_per_sm,
        111: reserved_shared(limits),
        # Compressible memory, and persistence in the L2 cache.
        **dict.fromkeys((107, 108, 109), since_80),
        # Clusters, tensor maps, unified function pointers and multicast.
        **dict.fromkeys((120, 127, 129, 132), since_90),
    }


class Device:
    """Each public method answers the verb of its name. Where 0 has to mean "leave it to the
    driver", the answer is one more than the value."""

    def __init__(self, target: Target, seen: Observation, loads: Loads, deny: Deny) -> None:
        self._target, self._seen, self._loads = target, seen, loads
        self._limits, self._deny = target.limits, deny

    def hello(self, question: Question) -> Answer:
        target = self._target
        is_other = self._limits is not None and target.stood_in_for is not None
        said = _device_attributes(self._limits) if self._limits and is_other else {}
        values = (-1 if (value := said.get(number)) is None else value for number in range(256))
        name = target.product.title if target.product else f"{target} stand-in" * is_other
        return Answer(
            _NO_GPU if target.why_absent else _STANDING_IN,
            target.product.memory if target.product else 0,
            struct.pack("=256i256s", *values, name.encode()),
        )

    def reached(self, question: Question) -> Answer:
        self._seen.wanted_to_run = True
        if why := self._target.why_absent:
            self._deny(question.process, f"the command reached for a GPU, and {why}")
        return Answer()

    def bypassed(self, question: Question) -> Answer:
        name = question.parts[0].decode()
        self._seen.escapes.append(f"the driver has a form of {name} that it doesn't know")
        return Answer()

    def attribute(self, question: Question) -> Answer:
        kernel, limits = self._loads.kernels[question.numbers[0]], self._limits
        if limits is None:
            return Answer()
        own = kernel.module.own
        values = {
            _MAX_THREADS: most_threads(limits, kernel.footprint),
            _STATIC_SHARED: kernel.footprint.shared_bytes,
            _REGISTERS: kernel.footprint.registers,
            _BINARY_VERSION: (
                own.image if own and own.image.kind == "sass" else limits
            ).arch.number,
        }
        return Answer(values.get(question.numbers[1], -1) + 1)

    def set(self, question: Question) -> Answer:
        number, attribute, value, *_ = question.numbers
        kernel = self._loads.kernels[number]
        launch = Launch(kernel.name, replace(kernel.footprint, registers=0), (1, 1, 1), (1, 1, 1))
        if attribute == _MAX_DYNAMIC_SHARED:
            launch = replace(launch, dynamic_shared=value)
        elif attribute in _REQUIRED_CLUSTER:
            launch = replace(launch, cluster=value)
        if refusal := self._limits and refusal_of(launch, self._limits):
            self._seen.refused_requests.append(refusal.diagnosis)
            return Answer(INVALID_VALUE)
        return Answer()

    def not_set(self, question: Question) -> Answer:
        number, attribute, value, error, *_ = question.numbers
        if error == INVALID_VALUE and attribute == _MAX_DYNAMIC_SHARED and value > 0:
            self._falls_short(question, f"give a block {value} bytes of dynamic shared memory")
        return self._loads.unusable(question._replace(numbers=(number, error)))

    def occupancy(self, question: Question) -> Answer:
        number, threads, shared, *settings = question.numbers
        if self._limits is None or threads <= 0 or shared < 0:
            return Answer()
        kernel = self._footprint(number, *settings[:2])
        return Answer(blocks_per_sm(self._limits, kernel, threads, shared) + 1)

    def spare_shared(self, question: Question) -> Answer:
        number, threads, blocks, *settings = question.numbers
        if self._limits is None or self._target.is_present or min(threads, blocks) <= 0:
            return Answer()
        spare = spare_shared(self._limits, self._footprint(number, *settings[:2]), threads, blocks)
        return Answer(-1 if spare is None else spare + 1)

    def clusters(self, question: Question) -> Answer:
        return Answer(INVALID_CLUSTER if self._limits and not self._limits.clusters else 0)

    def launch(self, question: Question) -> Answer:
        launch, limits = self._launch(question)
        refusal = limits and refusal_of(launch, limits)
        if not (refusal and refusal.error):
            return Answer()
        if launch.kernel.max_dynamic_shared is None and not question.numbers[12]:
            return Answer(_ASK_IN_FULL)
        # Other registers than the cell's own decide nothing.
        if limits and not self._knows_registers(question):
            unknown = replace(launch, kernel=replace(launch.kernel, registers=0))
            if not (refusal_of(unknown, limits) or launch.cooperative):
                return Answer()
        self._refuse(question, launch, refusal.diagnosis)
        return Answer(refusal.error)

    def refused(self, question: Question) -> Answer:
        """The real driver has refused a launch that we let through."""
        number, error = question.numbers[0], question.numbers[12]
        launch, limits = self._launch(question)
        if error == NO_BINARY or self._loads.kernels[number].module.via is None:
            return self._loads.unusable(question._replace(numbers=(number, error)))
        if error not in (INVALID_VALUE, OUT_OF_RESOURCES, COOPERATIVE_TOO_LARGE, INVALID_CLUSTER):
            return Answer()  # Not about this launch: an earlier fault, or a bad stream.
        refusal = limits and refusal_of(launch, limits)
        if self._target.stood_in_for and self._exceeds_present(launch):
            size = launch.dynamic_shared
            self._falls_short(question, f"give a block {size} bytes of dynamic shared memory")
        elif refusal and (not refusal.error or self._knows_registers(question)):
            self._refuse(question, launch, refusal.diagnosis)
        elif error in (OUT_OF_RESOURCES, COOPERATIVE_TOO_LARGE) and self._target.stood_in_for:
            self._falls_short(question, f"launch {launch.name} in this shape")
        else:
            self._loads.refuse(question.process, _unforeseen(launch, error), [launch.name], False)
        return Answer()

    def no_memory(self, question: Question) -> Answer:
        size, used, *_ = question.numbers
        assert self._target.product is not None
        total = self._target.product.memory
        summary = f"{size} bytes were asked for, but {self._target} has {total - used} left"
        fix = "allocate less at a time, or size the work from cudaMemGetInfo"
        evidence = (f"{used} of its {total} bytes were in use",)
        self._seen.refused_requests.append(Diagnosis("resource-limit", summary, evidence, fix))
        return Answer()

    def not_allocated(self, question: Question) -> Answer:
        self._falls_short(question, f"allocate {question.numbers[0]} more bytes")
        return Answer()

    def _refuse(self, question: Question, launch: Launch, diagnosis: Diagnosis) -> None:
        limits = self._launch(question)[1]
        elsewhere = limits is not None and is_accepted_elsewhere(launch, limits)
        self._loads.refuse(question.process, diagnosis, [launch.name], elsewhere)

    def _footprint(self, number: int, max_dynamic_shared: int, carveout: int) -> Footprint:
        most = max_dynamic_shared if max_dynamic_shared >= 0 else None
        return replace(
            self._loads.kernels[number].footprint, max_dynamic_shared=most, carveout=carveout
        )

    def _launch(self, question: Question) -> tuple[Launch, Limits | None]:
        """Only a cooperative launch comes with the SM count, as the program was told it."""
        number, *shape, shared, cluster, sm_count, most, carveout, _ = question.numbers
        launch = Launch(
            self._loads.kernels[number].name,
            self._footprint(number, most, carveout),
            tuple(shape[:3]),
            tuple(shape[3:]),
            shared,
            cluster,
            cooperative=sm_count > 0,
        )
        return launch, self._limits and replace(self._limits, sm_count=sm_count)

    def _knows_registers(self, question: Question) -> bool:
        return self._target.is_present or self._loads.kernels[question.numbers[0]].has_own_registers

    def _exceeds_present(self, launch: Launch) -> bool:
        present = LIMITS.get(self._target.present.arch.number) if self._target.present else None
        total = launch.kernel.shared_bytes + launch.dynamic_shared
        allowed = self._limits.shared_per_block if self._limits else 0
        return present is not None and present.shared_per_block < total <= allowed

    def _falls_short(self, question: Question, what: str) -> None:
        target = self._target
        if target.stood_in_for:
            self._deny(question.process, f"{target.present} can't {what}, as {target} may")


def _unforeseen(launch: Launch, error: int) -> Diagnosis:
    summary = f"the driver refused to launch {launch.name}"
    evidence = (f"CUDA error {error}, for the grid {launch.grid} and the block {launch.block}",)
    fix = "check the launch's shape and attributes, and the error that it returns"
    code = (
        "resource-limit" if error in (OUT_OF_RESOURCES, COOPERATIVE_TOO_LARGE) else "bad-arguments"
    )
    plain = Diagnosis(code, summary, evidence, fix)
    return (unportable_cluster(launch) if error == INVALID_CLUSTER else None) or plain
