"""A warm cell of `--cuda-suite`, beside plain pytest. Run it in a suite's folder, on a GPU."""

import argparse
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor


def timed(argv):
    start = time.perf_counter()
    done = subprocess.run(argv, capture_output=True, text=True)
    if done.returncode > 1 or not done.stdout:
        sys.exit(done.stdout + done.stderr)
    return time.perf_counter() - start, done.stdout.splitlines()[-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", default="T4", help="with several, the time is divided among them")
    parser.add_argument("--package", help="for --cuda-package; plain pytest needs it installed")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--warm", action="store_true", help="both have filled their caches already")
    parser.add_argument("--at-once", action="store_true", help="run the two at the same time")
    parser.add_argument("tests", nargs="*", help="pytest's arguments")
    args = parser.parse_args()
    plain = [sys.executable, "-m", "pytest", "-q", *args.tests]
    cell = [*plain, "--cuda-suite", f"--cuda-archs={args.gpu}"]
    cell += [f"--cuda-package={args.package}"] * bool(args.package)
    rounds = []
    with ThreadPoolExecutor(1 + args.at_once) as pool:
        for _ in range(args.rounds + (not args.warm)):
            (theirs, expected), (ours, found) = pool.map(timed, (plain, cell))
            ours /= len(args.gpu.split(","))
            print(f"plain {theirs:.2f} s ({expected}), cell {ours:.2f} s ({found})", flush=True)
            rounds.append((theirs, ours))
    theirs, ours = (statistics.median(side) for side in zip(*rounds[-args.rounds :], strict=True))
    print(f"plain pytest {theirs:.2f} s, a warm cell {ours:.2f} s: {ours / theirs:.3f}x")


if __name__ == "__main__":
    main()
