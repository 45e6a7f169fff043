"""Run the plugin beside each peer on the same work, and print the ratios.

Without a CASE it runs those of the table in docs/performance.md. The rounds are interleaved.
"""

import argparse
import ast
import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from matrix_work import (
    ARCHS,
    NOTING,
    ONE_PROCESS,
    OVERLAPPING,
    PLAIN_NVRTC,
    write_cub_sources,
    write_functions,
    write_makefile,
    write_rules,
    write_sources,
    write_test,
)
from project_speed import write_sample

from pytest_cudamatrix._os.user_dirs import cache_home

CORES = len(os.sched_getaffinity(0))
PLUGIN = ("-p", "pytest_cudamatrix.plugin")
FOUR_ARCHS = ("75", "80", "86", "90")
SIX_ARCHS = ("75", "80", "86", "87", "89", "90")


class Bench:
    def __init__(self, folder, args):
        self.folder, self.toolkit, self.workers = folder, args.toolkit, args.workers
        self.count, self.suite, self.package = args.sources, args.suite, args.package
        self.env = {
            **os.environ,
            "CUDAMATRIX_CACHE_DIR": str(folder / "cache"),
            "CCACHE_DIR": str(folder / "ccache"),
            # Whatever other plugins are installed are no part of either side.
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        }
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)
        self.peak = self.cpu = 0
        self.times, self.warmed = [], set()
        self.sources = write_sources(folder, 20)
        write_test(folder, ["small0.cu"])
        self.pytest(["80"])  # The first run on a machine also probes the toolkit.
        self.nvcc = self.report()["toolkits"][0]["nvcc"]

    def seconds(self, *argv, cwd=None):
        start = time.perf_counter()
        with (errors := self.folder / "errors.log").open("w") as log:
            child = subprocess.Popen(
                argv, cwd=cwd or self.folder, env=self.env, stdout=subprocess.DEVNULL, stderr=log
            )
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode, self.peak = status, usage.ru_maxrss / 1024
        self.cpu = usage.ru_utime + usage.ru_stime
        if status:
            sys.exit(f"this failed: {argv}\n{errors.read_text()}")
        return time.perf_counter() - start

    def pytest(self, lists, *args, report=True, cwd=None):
        options = ["--cuda-archs=" + "|".join(lists), *["--cuda-report=out.json"] * report]
        options += [f"--cuda-toolkits={self.toolkit}"] if self.toolkit else []
        return self.seconds(sys.executable, "-m", "pytest", "-q", *PLUGIN, *options, *args, cwd=cwd)

    def warm_up(self, name, *sides):
        """Have each side fill its caches, in the first round alone."""
        for side in () if name in self.warmed else sides:
            side()
        self.warmed.add(name)

    def beside(self, ours, peer, name):
        self.times.append((ours, peer))
        return f"{ours:.2f} s, {name} {peer:.2f} s: {peer / ours:.2f}x"

    def make(self):
        return self.seconds("make", f"-j{CORES}")

    def report(self):
        return json.loads((self.folder / "out.json").read_text())

    def cold(self, sources, lists):
        cells = write_makefile(self.folder, [self.nvcc], sources, lists)
        write_test(self.folder, sources)
        return self.beside_make(cells, self.uncached(lists))

    def uncached(self, lists, *args, workers=None):
        """With an empty build cache, which holds the history too."""
        shutil.rmtree(self.folder / "cache/builds", ignore_errors=True)
        workers = self.workers if workers is None else workers
        return self.pytest(lists, *args, *(("-p", "xdist.plugin", f"-n{workers}") * bool(workers)))

    def beside_make(self, builds, ours):
        our_cpu, peer = self.cpu, self.make()
        said = self.beside(ours, peer, f"make -j{CORES}")
        return f"{builds} builds: {said} ({self.cpu / our_cpu:.2f}x by CPU time)"

    def small_sources(self):
        return [name for name in write_sources(self.folder, self.count) if name != "heavy.cu"]

    def objects(self, sources, lists):
        cells = write_makefile(self.folder, [self.nvcc], sources, lists, mode="-c")
        named = [*(f"--cuda-sources={source}" for source in sources), "--ignore-glob=*.py"]
        return self.beside_make(cells, self.uncached(lists, *named))

    def warm_cell(self, folder, *tests, own=()):
        """In the usual cache, since the other cases empty the benchmark's own."""
        if not self.report()["gpus"]:
            return "needs a GPU"
        options = ("-p", "xdist", "--cuda-suite", f"--cuda-cache-dir={cache_home()}", *own, *tests)
        sides = (
            lambda: self.pytest(["RTX4090"], *options, report=False, cwd=folder),
            lambda: self.seconds(sys.executable, "-m", "pytest", "-q", *tests, cwd=folder),
        )
        self.warm_up(folder, *sides)
        return self.beside(*(side() for side in sides), "plain pytest")


def suite(bench, workers=None):
    """A test function for each source."""
    sources = bench.small_sources()
    write_functions(bench.folder, sources)
    cells = write_makefile(bench.folder, [bench.nvcc], sources, FOUR_ARCHS)
    return bench.beside_make(cells, bench.uncached(FOUR_ARCHS, workers=workers))


def spread(bench):
    """The same with a worker for every two cores."""
    return suite(bench, max(2, CORES // 2))


def objects(bench):
    return bench.objects(bench.small_sources(), FOUR_ARCHS)


def cub(bench):
    return bench.objects(write_cub_sources(bench.folder, 1), SIX_ARCHS)


def nvrtc(bench):
    """The peer is a process for each core that calls NVRTC, and checks that the cubins are ours."""
    library = bench.report()["toolkits"][0]["nvrtc"]
    if not library:
        return "needs NVRTC"
    write_functions(bench.folder, write_cub_sources(bench.folder, 20), NOTING)
    ours = bench.uncached(["80"], "--cuda-compilers=nvrtc")
    (bench.folder / "plain_nvrtc.py").write_text(PLAIN_NVRTC)
    start = ["env", "CUDA_VISIBLE_DEVICES=", sys.executable, "plain_nvrtc.py", library]
    write_rules(bench.folder, [[*start, str(number), str(CORES)] for number in range(CORES)])
    return bench.beside_make(20, ours)


def fuzz(bench):
    """Four examples in each cell. The peer is spared those that don't build."""
    write_functions(bench.folder, bench.small_sources()[: max(1, bench.count // 5)], NOTING)
    ours = bench.uncached(
        FOUR_ARCHS, "--cuda-fuzz=4", "--cuda-fuzz-seed=1", "--cuda-fuzz-families=float,registers"
    )
    noted = (bench.folder / "builds.txt").read_text().splitlines()
    commands = dict.fromkeys(tuple(ast.literal_eval(line)[0]) for line in noted)
    lines = [[*command, "-o", f"out{number}"] for number, command in enumerate(commands)]
    return bench.beside_make(write_rules(bench.folder, lines), ours)


def cold(bench):
    """105 cells for every four cores, so that no machine measures little but start-up."""
    return bench.cold(write_sources(bench.folder, 20 * max(1, CORES // 4)), ARCHS)


def overlap(bench):
    return bench.cold(bench.sources[4:17], OVERLAPPING)


def project(bench):
    """--cuda-cmake for four architectures, beside four plain builds in turn."""
    tree, release = bench.folder / "project", "-DCMAKE_BUILD_TYPE=Release"
    shutil.rmtree(tree, ignore_errors=True)
    write_sample(tree, 12)
    step = ("--cuda-command=nvcc -arch=native -c k0.cu",)
    bench.warm_up("project", lambda: bench.pytest(["75"], *step, report=False, cwd=tree))
    shutil.rmtree(bench.folder / "cache/builds", ignore_errors=True)
    options = ("--cuda-cmake=.", f"--cuda-cmake-args={release}", "-k", "build")
    ours, peer = bench.pytest([",".join(FOUR_ARCHS)], *options, report=False, cwd=tree), 0
    for arch in FOUR_ARCHS:
        own = (f"-DCMAKE_CUDA_ARCHITECTURES={arch}", f"-DCMAKE_CUDA_COMPILER={bench.nvcc}")
        peer += bench.seconds("cmake", "-B", arch, release, *own, cwd=tree)
        peer += bench.seconds("cmake", "--build", arch, f"-j{CORES}", cwd=tree)
    return bench.beside(ours, peer, "four plain builds")


def cell(bench):
    """A warm cell of --cuda-suite, beside plain pytest."""
    return bench.warm_cell(*bench.suite) if bench.suite else "needs --suite"


def package(bench):
    """The same with --cuda-package. Plain pytest uses the package that is installed."""
    if not bench.package:
        return "needs --package"
    return bench.warm_cell(*bench.package, own=["--cuda-package=."])


def start(bench):
    """`cudamatrix run -- true`, beside importing pytest."""
    lines = (("-m", "pytest_cudamatrix", "run", "--gpu=T4", "--", "true"), ("-c", "import pytest"))
    times = [[bench.seconds(sys.executable, *line) for line in lines] for _ in range(5)]
    return bench.beside(*map(statistics.median, zip(*times, strict=True)), "import pytest")


def warm(bench):
    """The slope between 20 and 2,020 cells, so that start-up cancels out on both sides."""
    if not shutil.which("ccache"):
        return "needs ccache"
    times, sources = [], bench.sources[:4]
    for repeats in (1, 101):
        write_test(bench.folder, sources, kind="object", repeats=repeats)
        line = ["ccache", bench.nvcc]
        write_makefile(bench.folder, line, sources, ARCHS, mode="-c", repeats=repeats)
        rounds = [(bench.pytest(ARCHS, report=False), bench.make()) for _ in range(4)]
        times.append([statistics.median(side) for side in zip(*rounds[1:], strict=True)])
    ours, peer = ((large - small) / 2 for small, large in zip(*times, strict=True))
    return f"{ours:.2f} ms for each added cell, ccache under make {peer:.2f} ms: {peer / ours:.2f}x"


def header(bench):
    write_test(bench.folder, bench.sources[:8])
    bench.pytest(ARCHS)
    (bench.folder / "common0.h").write_text("#define OFFSET (0)\n")
    bench.pytest(ARCHS)
    cells = bench.report()["cells"]
    rebuilt = sum(not cell["cached"] for cell in cells)
    return f"{rebuilt} of {len(cells)} cells rebuilt; {2 * len(ARCHS)} read the header"


def gpu(bench):
    """The peer is timed on 20 of the cells, since all 200 take minutes of a GPU."""
    if not bench.report()["gpus"]:
        return "needs a GPU"
    arch = bench.report()["gpus"][0]["arch"]
    sources = [source for source in bench.sources if source != "heavy.cu"]
    write_test(bench.folder, sources, repeats=10, launch=True)
    bench.pytest([arch])
    ours = statistics.median(bench.pytest([arch], "--cuda-require=native") for _ in range(3))
    bench.seconds(bench.nvcc, "-cubin", f"-arch=sm_{arch}", "small0.cu", "-o", "k.cubin")
    peer = 10 * sum(bench.seconds(sys.executable, "-c", ONE_PROCESS, "k.cubin") for _ in range(20))
    return f"200 cells: {ours:.2f} s, a process for each {peer:.0f} s: {peer / ours:.0f}x"


def idle(bench):
    """The best of 60 runs on each side, since noise is larger than what is measured."""
    (bench.folder / "test_plain.py").write_text("def test_no_cuda(): assert 1 + 1 == 2\n")
    # With -p, pytest would search all entry points for our name, and only on our side.
    plain = (sys.executable, "-m", "pytest", "-q", "test_plain.py")
    sides = [("env", f"PYTEST_PLUGINS={name}", *plain) for name in (PLUGIN[1], "")]
    rounds = [[1000 * bench.seconds(*side) for side in sides] for _ in range(60)]
    ours, peer = map(min, zip(*rounds, strict=True))
    return f"{ours - peer:.1f} ms added to {peer:.0f} ms"


def scale(bench):
    times = []
    for repeats in (1, 50, 500):
        write_test(bench.folder, bench.sources[:4], repeats=repeats)
        times.append(bench.pytest(ARCHS))
    ratio = times[2] / times[1]
    return (
        f"10,000 cells {times[2]:.1f} s, 1,000 {times[1]:.1f} s: {ratio:.1f}x; {bench.peak:.0f} MB"
    )


TABLE = (suite, objects, overlap, project, cell, package, start)
_OTHERS = (spread, cub, nvrtc, fuzz, cold, warm, header, gpu, idle, scale)
CASES = {case.__name__: case for case in (*TABLE, *_OTHERS)}


def summary(times):
    ratios = [peer / ours for ours, peer in times]
    ours, peer = map(statistics.median, zip(*times, strict=True))
    spread = f"{min(ratios):.2f}x to {max(ratios):.2f}x"
    return f"median {statistics.median(ratios):.2f}x ({spread}); {ours:.2f} s against {peer:.2f} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)}")
    parser.add_argument("--toolkit", help="a version or a path")
    parser.add_argument("--workers", type=int, default=0, help="-n for the cold cases")
    parser.add_argument("--sources", type=int, default=30, help="for suite, objects and fuzz")
    parser.add_argument("--rounds", type=int, default=3, help="times to run each case")
    for option, case in (("--suite", "cell"), ("--package", "package")):
        about = f"for {case}: a folder, and then pytest's arguments, in one string"
        parser.add_argument(option, type=shlex.split, help=about)
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"there is no case {min(unknown)}")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), args)
        print(f"{CORES} cores, CUDA {bench.report()['toolkits'][0]['version']}")
        times = {name: [] for name in args.cases or (case.__name__ for case in TABLE)}
        for _ in range(args.rounds):
            for name, bench.times in times.items():
                print(f"{name:<8} {CASES[name](bench)}", flush=True)
    for name in filter(times.get, times):
        print(f"{name:<8} {summary(times[name])}")


if __name__ == "__main__":
    main()
