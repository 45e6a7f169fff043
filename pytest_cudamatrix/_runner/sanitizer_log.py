"""compute-sanitizer around a command and all that it starts, with its log read as it grows."""

from __future__ import annotations

import contextlib
from pathlib import Path

from .._gpu.sanitizer import PRINT_LIMIT, Sanitizer, count_findings, saw_no_cuda
from .._verdict.observation import Observation

# The sanitizer has an exit status of its own, so a shell notes the command's process and status.
_NOTING_THE_STATUS = '"$@"; status=$?; echo $$ $status > "$0"; exit $status'


class SanitizerLog:
    def __init__(self, sanitizer: Sanitizer, folder: Path, seen: Observation) -> None:
        self._sanitizer, self._seen = sanitizer, seen
        self._log, self._status = folder / "sanitizer.log", folder / "status"
        self._read_up_to = self._count = 0
        self._saw_a_launch = False
        self.launcher = [*sanitizer.launcher, f"--log-file={self._log}"]
        self.launcher += ["sh", "-c", _NOTING_THE_STATUS, str(self._status)]

    def collect(self) -> None:
        """Add what it has found since the last time to the observation."""
        self._saw_a_launch |= bool(self._seen.runs)
        if self._count >= PRINT_LIMIT:
            self._seen.not_run.append("the sanitizer had printed as many errors as it shows")
        with contextlib.suppress(FileNotFoundError), self._log.open("rb") as file:
            file.seek(self._read_up_to)
            self._read_up_to += len(new := file.read())
            if count := count_findings(text := new.decode(errors="replace")):
                self._count += count
                self._seen.errors.append(self._sanitizer.finding(text))

    def finish(self, process: int, status: int) -> tuple[int, int]:
        """The command's own process and status. A run that was not checked to its end fails."""
        self.collect()
        text = self._log.read_text(errors="replace") if self._log.exists() else ""
        had_work = self._saw_a_launch or not saw_no_cuda(text)
        if had_work and not self._count and (found := self._sanitizer.verdict(text)):
            self._seen.errors.append(found)
        self._read_up_to, self._count, self._saw_a_launch = 0, 0, False
        with contextlib.suppress(OSError, ValueError):
            process, status = map(int, self._status.read_text().split())
        for file in (self._log, self._status):
            file.unlink(missing_ok=True)
        return process, status
