"""`cudamatrix fuzz`: build and run one file under generated flags, output kinds and SM lists."""

from __future__ import annotations

import argparse
import contextlib
import itertools
import math
import random
import shlex
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any

from tqdm import tqdm

from .._base.errors import InputError
from .._base.status import RAN
from .._base.text import items
from .._build.builder import Builder
from .._cell.runtime import RUN_TIMEOUT, Runtime
from .._cuda.arch_list import plain_list
from .._cuda.arch_syntax import parse_list
from .._cuda.compiler_names import OF_THE_TOOLKIT, parse_compilers
from .._cuda.flags import parse_families
from .._cuda.plain_data import to_data
from .._fuzz.campaign import NOTHING_BUILT, Campaign, FindingStore, finding_of, finding_text
from .._fuzz.examples import Example
from .._fuzz.file import FileTrial
from .._fuzz.oracle import Judgement
from .._gpu.cupy_check import cupy_problem
from .._gpu.devices import Gpus
from .._gpu.driver import probe_driver
from .._matrix.cell_spec import CellSpec
from .._matrix.matrix import Narrowing, pairings, resolve
from .._os.cpu_limits import default_jobs
from .._os.locks import JobSlots
from .._os.user_dirs import cache_home, typed_path
from .._toolkit.search import select_toolkits
from .._verdict.observation import PASSED, Observation
from .output import print_json

_COMPILE_TIMEOUT = 300.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE.cu", help="The source file.")
    add(
        "--examples",
        type=int,
        default=100,
        metavar="N",
        help="The number of builds, over all cells. Default: 100.",
    )
    add("--seed", type=int, metavar="S", help="The seed. Default: a random one.")
    add("--budget", type=float, default=math.inf, metavar="SECONDS", help="Stop after this time.")
    add(
        "--archs",
        metavar="LIST",
        help="Generate SM lists from these. Default: all that the toolkit has.",
    )
    add(
        "--toolkits",
        action="append",
        default=[],
        metavar="V",
        help="The toolkits: versions, paths or all.",
    )
    add(
        "--compilers",
        metavar="LIST",
        help="The compilers. Default: nvcc, and NVRTC if it can build the file.",
    )
    add(
        "--families",
        metavar="LIST",
        help="The families of flags, or all. Default: all except float.",
    )
    add("--flags", default="", metavar="TEXT", help="Flags that every build needs.")
    add(
        "--timeout",
        type=float,
        metavar="SECONDS",
        help="The time limit for each compile and each run.",
    )


def run(args: argparse.Namespace) -> int:
    source = typed_path(args.file)
    if not source.is_file():
        raise InputError(f"{args.file} is not a file")
    if args.examples < 1 or not args.budget > 0 or not (args.timeout is None or args.timeout > 0):
        raise InputError("--examples, --budget and --timeout take numbers above 0")
    driver = probe_driver()
    if driver.gpus and (problem := cupy_problem(driver)):
        raise InputError(str(problem))
    builder = Builder(cache_home(), JobSlots(default_jobs()), args.timeout or _COMPILE_TIMEOUT)
    runtime = Runtime(builder, Gpus(driver), Path.cwd(), args.timeout or RUN_TIMEOUT)
    with contextlib.closing(runtime):
        fuzz = _Fuzz(args, source, runtime)
        fuzz.run()
    if args.json:
        print_json(**fuzz.to_data())
    else:
        print("\n".join(fuzz.lines()))
    return int(bool(fuzz.findings))


class _Fuzz:
    def __init__(self, args: argparse.Namespace, source: Path, runtime: Runtime) -> None:
        self._args, self._source, self._runtime = args, source, runtime
        self._seed = random.SystemRandom().randrange(1 << 32) if args.seed is None else args.seed
        self._deadline: float = time.monotonic() + args.budget
        self._families = parse_families(args.families)
        self.examples: list[tuple[CellSpec, Example, Judgement]] = []
        self.findings: list[tuple[CellSpec, Example, Judgement]] = []
        self.notes: list[str] = []

    def run(self) -> None:
        try:
            flags = shlex.split(self._args.flags)
        except ValueError as error:
            raise InputError(f"--flags can't be split: {error}") from None
        trials = [FileTrial(self._runtime, spec, self._source, flags) for spec in self._specs()]
        trials = [trial for trial in trials if self._builds_plainly(trial)]
        campaigns, plans = {}, []
        for number, trial in enumerate(trials):
            memory = FindingStore(Path.cwd(), f"{self._source.name} {trial.spec.id}")
            campaigns[trial] = Campaign(trial.attempt, memory)
            count = len(range(number, self._args.examples, len(trials)))
            archs = tuple(trial.spec.archs or ()) if self._args.archs else ()
            drawn = trial.draw(count, self._seed + number, self._families, archs) if count else []
            plans.append([(trial, example) for example in campaigns[trial].plan(drawn)])
        # In turns, so that a time budget cuts all cells alike.
        queue = [step for turn in itertools.zip_longest(*plans) for step in turn if step]
        self._runtime.supplier.start(trial.request(example) for trial, example in queue)
        for trial, example in tqdm(
            queue, unit="example", leave=False, disable=None, file=sys.stderr
        ):
            if not self._in_time():
                self.notes.append(f"the time budget ended it after {len(self.examples)} examples")
                break
            campaigns[trial].try_example(example, shrink=self._in_time)
            self.examples.append((trial.spec, *campaigns[trial].stats.examples[-1]))
        for trial, campaign in campaigns.items():
            self.findings += [(trial.spec, *found) for found in campaign.stats.findings.items()]
        if not (self.findings or any(c.stats.built_any for c in campaigns.values())):
            judged = Judgement.of(Observation(errors=[NOTHING_BUILT]), PASSED)
            self.findings.append((CellSpec(), Example(), judged))

    def _in_time(self) -> bool:
        return time.monotonic() < self._deadline

    def _specs(self) -> list[CellSpec]:
        args, gpus = self._args, self._runtime.gpus.driver.gpus
        compilers = (
            OF_THE_TOOLKIT if args.compilers is None else parse_compilers(items(args.compilers))
        )
        toolkits = {toolkit: pairings(toolkit, ()) for toolkit in select_toolkits(args.toolkits)}
        usual = plain_list(
            [gpu.arch for gpu in gpus] or [a for t in toolkits for a in t.archs if a == "80"]
        )
        archs = parse_list(args.archs) if args.archs is not None else usual or "all-major"
        matrix = resolve(toolkits, [archs], compilers, gpus)
        specs = matrix.specs(frozenset({"cuda_cell"}), Narrowing(per="list"))
        self.notes += [
            f"{spec.id} is unsupported: {spec.unsupported}" for spec in specs if spec.unsupported
        ]
        return [spec for spec in specs if not spec.unsupported]

    def _builds_plainly(self, trial: FileTrial) -> bool:
        judged = trial.attempt(Example())
        optional = trial.spec.host is None and self._args.compilers is None
        if judged.status == "unsupported" or (judged.status == "failed" and optional):
            self.notes.append(
                f"{trial.spec.id} is left out: {judged.code or 'NVRTC builds no programs'}"
            )
        elif judged.status == "failed" and all(j.code != judged.code for *_, j in self.findings):
            self.findings.append((trial.spec, Example(), judged))
        return judged.status not in ("failed", "unsupported")

    def to_data(self) -> dict[str, Any]:
        def row(spec: CellSpec, example: Example, judged: Judgement) -> dict[str, Any]:
            return {
                "flags": list(example.flags),
                "toolkit": spec.toolkit and spec.toolkit.version,
                "compiler": spec.compiler,
                "kind": example.kind,
                "archs": str(example.archs or spec.archs or ""),
                "status": judged.status,
                "code": judged.code,
            }

        return {
            "seed": self._seed,
            "examples": [row(*example) for example in self.examples],
            "findings": [
                {**row(*found), **to_data(finding_of(*found[1:]))} for found in self.findings
            ],
            "notes": self._all_notes(),
        }

    def lines(self) -> list[str]:
        def counted(names: list[str]) -> str:
            return ", ".join(f"{count} {name}" for name, count in Counter(names).most_common())

        judged = [judgement for _, _, judgement in self.examples]
        statuses = counted([judgement.status for judgement in judged])
        return [
            *(
                finding_text(example, found, spec.id) + "\n"
                for spec, example, found in self.findings
            ),
            f"{len(judged)} examples (seed {self._seed}): {statuses or 'none'}",
            f"diagnoses: {counted([j.code for j in judged if j.code]) or 'none'}",
            *self._all_notes(),
            f"findings: {len(self.findings)}",
        ]

    def _all_notes(self) -> list[str]:
        if not self.examples or any(judged.status in RAN for _, _, judged in self.examples):
            return self.notes
        if self._runtime.gpus.driver.gpus:
            return [*self.notes, "examples were only built and loaded: nothing ran"]
        return [*self.notes, "examples were only built: there is no GPU here"]
