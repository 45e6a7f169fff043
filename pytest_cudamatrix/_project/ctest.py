"""Running CTest once, and gathering for the judge what each of its tests did."""

from __future__ import annotations

import re
import threading
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from .._base.diagnosis import Diagnosis
from .._report.model import ProjectTest
from .._runner import causes
from .._runner.session import Session
from .._verdict.judge import judge
from .._verdict.observation import PASSED, Ending, Observation, Verdict
from .cell_settings import filled_in
from .model import StepResult
from .presets import for_the_cell, value_of
from .step import Step

_STARTED = re.compile(rb"^ +Start +(\d+): (.*)$", re.M)
_LEFT_OUT = re.compile("SKIP_|Disabled")
_OUTPUT_KEPT = str(1 << 16)
_NAMED = 8
# The status that the loader gives. CTest tells none, and a program that loaded is seen to end.
_NEVER_SEEN = 127


def configuration_of(build: Path) -> str:
    """A generator with several configurations needs one named, for the build and for its tests."""
    cache = build / "CMakeCache.txt"
    text = cache.read_text(errors="replace") if cache.exists() else ""
    values = dict(re.findall(r"^CMAKE_(\w+_TYPES?):\w+=(.+)", text, re.M))
    if "Multi-Config" not in text or not (types := values.get("CONFIGURATION_TYPES")):
        return ""
    wanted = (values.get(name) for name in ("DEFAULT_BUILD_TYPE", "BUILD_TYPE"))
    return str(next((name for name in wanted if name in types.split(";")), types.split(";")[0]))


class _Attribution:
    """Tests run one at a time, and CTest logs the number of each before it starts it."""

    def __init__(self, log: Path, session: Session) -> None:
        self._log, self._session, self._read_up_to = log, session, 0
        self._guard = threading.Lock()
        # 0 is for all that comes before the first test.
        self.current, self.names = 0, dict[int, str]()
        self.seen = defaultdict[int, Observation](Observation)

    def catch_up(self) -> None:
        with self._guard:
            if (latest := self.read_log()) != self.current:
                self.seen[self.current].extend(self._session.take())
                self.current = latest

    def read_log(self) -> int:
        """The test that was started last."""
        # Until CTest ends, the file has a temporary name that starts with its own.
        for path in self._log.parent.glob(f"{self._log.name}*"):
            with path.open("rb") as log:
                log.seek(self._read_up_to)
                lines = log.read().rpartition(b"\n")[0]
            self._read_up_to += len(lines)
            for number, name in _STARTED.findall(lines):
                self.names.pop(int(number), None)
                self.names[int(number)] = name.decode(errors="replace")
        return next(reversed(self.names), 0)


def _ctest_line(step: Step) -> tuple[list[str], Path]:
    """With the folder in which it runs."""
    workspace = step.workspace
    of_configure, of_build, own = (filled_in(w, step.spec) for w in workspace.project.words)
    # A filter that matches nothing is a mistake.
    argv = ["ctest", "--output-on-failure", "--parallel", "1", *["--no-tests=error"] * bool(own)]
    if value_of("--preset", own):
        return [*argv, *for_the_cell("test", own, of_configure, workspace)], workspace.folder
    name = value_of("--config", of_build) or configuration_of(workspace.build)
    return [*argv, *["-C", name] * bool(name), *own], workspace.build


def run_ctest(step: Step) -> StepResult:
    workspace, log = step.workspace, step.workspace.log(step.name)
    results, starts = workspace.root / "ctest.xml", workspace.root / "ctest.starts"
    argv, folder = _ctest_line(step)
    command = step.repeat(argv, folder)
    argv += ["--output-junit", str(results), "--output-log", str(starts)]
    argv += ["--test-output-size-failed", _OUTPUT_KEPT, "--test-output-size-passed", _OUTPUT_KEPT]
    with step.entered(runs_tests=True) as session:
        tests = _Attribution(starts, session)
        session.environment.on_arrival = tests.catch_up
        last, ending, _ = step.call(session, argv, folder, log)
    tests.seen[tests.current].extend(last)
    tests.read_log()
    # A test that never shows itself to a stand-in can't be told from its neighbours.
    whole = Observation(idle="no test launched a kernel")
    for seen in tests.seen.values():
        whole.errors += [each for each in seen.errors if each.code != "sanitizer-finding"]
        seen.errors[:] = [each for each in seen.errors if each.code == "sanitizer-finding"]
    try:
        cases = list(ElementTree.parse(results).iter("testcase"))
    except (OSError, ElementTree.ParseError):
        cases = []
    if not cases:
        whole.extend(tests.seen[0])
        if not ending.status:
            ending = Ending("skipped", "the project has no CTest tests")
        return StepResult(step.judged(whole, ending), whole, command, str(log))
    judged = _judged(step, cases, tests)
    verdict = _summed_up(step, judged, tests.seen[0], whole, ending)
    rows = tuple(row for row, _, _ in judged)
    return StepResult(verdict, whole, command, str(log), rows)


def _judged(
    step: Step, cases: list[ElementTree.Element], tests: _Attribution
) -> list[tuple[ProjectTest, Observation, Verdict]]:
    """The results are in the order of the tests' numbers. Two may have one name."""
    numbers = defaultdict[str, list[int]](list)
    for number, name in sorted(tests.names.items(), reverse=True):
        numbers[name].append(number)
    observed = []
    for case in cases:
        own = numbers[case.get("name", "")]
        seen = tests.seen[own.pop()] if own else Observation()
        seen.idle = "the program launched no kernel"
        observed.append((case, seen))
    excuses: dict[str, str] = {}
    for _ in range(len(cases) + 1):  # A fixture's set-up may need another fixture.
        verdicts = [
            judge(seen, _ending(step, c, seen, excuses), step.rules) for c, seen in observed
        ]
        pairs = zip(cases, verdicts, strict=True)
        found = {case.get("name", ""): each.reason for case, each in pairs if each.is_excused}
        if found.keys() == excuses.keys():
            break
        excuses = found
    return [
        (ProjectTest(c.get("name", ""), v.status, v.reason, float(c.get("time") or 0)), seen, v)
        for (c, seen), v in zip(observed, verdicts, strict=True)
    ]


def _ending(
    step: Step, case: ElementTree.Element, seen: Observation, excuses: dict[str, str]
) -> Ending:
    detail = next((each for each in case if each.tag in ("failure", "skipped")), None)
    state, why = case.get("status"), (detail is not None and detail.get("message")) or ""
    output = step.workspace.as_original(case.findtext("system-out") or "")
    own = next((each for each in seen.exits if each.program == "ctest"), None)
    process, status = (own.child, own.status) if own else (0, _NEVER_SEEN)
    if state == "run":
        return Ending(process=process or -1)
    if state == "disabled" or (state == "notrun" and _LEFT_OUT.match(why)):
        return Ending("skipped", why or "disabled")
    if state == "notrun":
        needed = output.partition("Failed test dependencies:")[2].strip()
        excused = [name for name in excuses if name in needed]
        for name in sorted(excused, key=len, reverse=True):
            needed = needed.replace(name, "")
        if excused and not needed.strip():
            return Ending("stopped", f"its fixture needs {excused[0]}: {excuses[excused[0]]}")
        if step.earlier[0].verdict.is_excused and "executable" in why:
            return Ending("skipped", f"the build never got to it: {step.earlier[0].verdict.reason}")
    known = causes.context_of(step.target)
    cause = causes.of_command(case.get("name", ""), 1, output, seen, known)
    if cause.code == "program-failed" or why == "Timeout":
        code = "timeout" if why == "Timeout" else "wrong-result" if seen.runs else cause.code
        fix = "compare with the cells that pass, and read the log that is named below"
        cause = Diagnosis(code, f"CTest reports: {why or 'Failed'}", _telling_lines(output), fix)
    is_known = own is not None or not (seen.refusals or seen.refused_requests)
    return Ending("failed", "", cause, process, status * is_known, output)


def _telling_lines(output: str) -> tuple[str, ...]:
    """From the first failed check of a test framework, or else the end."""
    lines = [line[:300] for line in output.splitlines() if line.strip()]
    first = (n for n, line in enumerate(lines) if re.search(r": (?:Failure|FAILED|ERROR)", line))
    start = next(first, max(len(lines) - 5, 0))
    return tuple(lines[start : start + 6])


def _summed_up(
    step: Step,
    judged: list[tuple[ProjectTest, Observation, Verdict]],
    before: Observation,
    whole: Observation,
    ending: Ending,
) -> Verdict:
    """That of the node, whose observation `whole` becomes."""
    whole.refusals += before.refusals
    whole.errors += before.errors
    for row, seen, verdict in judged:
        if row.status != "skipped":
            whole.add(
                seen, replace(verdict, not_run=verdict.not_run and f"{row.name}: {verdict.not_run}")
            )
    if failures := [(row.name, each.failure) for row, _, each in judged if each.failure]:
        # A test that could not start says less than the one that it depends on.
        name, first = min(failures, key=lambda pair: pair[1].code == "program-failed")
        names = ", ".join(n for n, _ in failures[:_NAMED]) + ", ..." * (len(failures) > _NAMED)
        evidence = (*first.evidence, f"{len(failures)} of {len(judged)} tests failed: {names}")
        whole.errors.append(replace(first, summary=f"{name}: {first.summary}", evidence=evidence))
    elif excused := [f"{row.name}: {row.reason}" for row, _, each in judged if each.is_excused]:
        ending = Ending("stopped", excused[0])
    elif all(row.status == "skipped" for row, _, _ in judged):
        ending = Ending("skipped", "CTest skipped every test")
    elif step.earlier[0].verdict.is_excused:
        ending = PASSED
    return judge(whole, ending, step.rules)
