"""`--cuda-cover=pairs` beside covertable, and its time beside pytest's start."""

import random
import subprocess
import sys
import time

import covertable

from pytest_cudamatrix._matrix.axes import UserAxis
from pytest_cudamatrix._matrix.cell_spec import CellSpec
from pytest_cudamatrix._matrix.selection import Combinations, Selection


def our_cells(sizes: list[int]) -> int:
    axes = [UserAxis(f"a{n}", tuple(map(str, range(size)))) for n, size in enumerate(sizes)]
    combinations = Combinations([CellSpec()], axes, lambda cell: False)
    combinations.select(Selection(cover="pairs"))
    return len(list(combinations.chosen()))


def main() -> None:
    draw, ratios = random.Random(1), []
    for _ in range(150):
        sizes = [draw.randint(2, draw.choice([2, 3, 4, 7])) for _ in range(draw.randint(2, 6))]
        ratios.append(our_cells(sizes) / len(covertable.make([[*range(n)] for n in sizes])))
    print(
        f"cells beside covertable: {sum(ratios) / 150:.2f}x on average, {max(ratios):.2f}x at most"
    )
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "pytest", "--help"], capture_output=True, check=True)
    start = time.perf_counter() - started
    for sizes in ([10] * 5, [10] * 6, [2] * 17):
        started = time.perf_counter()
        count, seconds = our_cells(sizes), time.perf_counter() - started
        print(f"{sizes}: {count} cells in {seconds:.2f} s, {seconds / start:.2f}x pytest's start")


if __name__ == "__main__":
    main()
