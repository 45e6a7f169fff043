"""Build the sdist and the wheel in the given folder, check them, and use the wheel."""

import json
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path


def python(*args, cwd=None):
    subprocess.run([sys.executable, "-m", *map(str, args)], check=True, cwd=cwd)


folder = Path(sys.argv[1])
# A build writes into its source folder, where the tests' own may be going on.
leftovers = shutil.ignore_patterns(".git", ".tox", ".venv", "build", "*.egg-info", "__pycache__")
source = shutil.copytree(".", folder / "source", ignore=leftovers)
python("build", "--quiet", "--outdir", folder / "dist", source)
python("twine", "check", "--strict", *(folder / "dist").iterdir())
(wheel,) = (folder / "dist").glob("*.whl")

sources = [path for path in Path("pytest_cudamatrix").rglob("*.*") if path.suffix != ".pyc"]
expected = {path.as_posix() for path in sources} | {"pytest_cudamatrix/kernels/timer.cu"}
if missing := expected - set(zipfile.ZipFile(wheel).namelist()):
    sys.exit(f"the wheel lacks {sorted(missing)}")

python("pip", "install", "--quiet", f"{wheel}[toolkit,cuda12]")
python("pip", "install", "--quiet", "--no-deps", "--force-reinstall", wheel)
empty = folder / "empty"
empty.mkdir()
(empty / "pytest.ini").touch()  # Or pytest would find this checkout's configuration above.
wheels = Path(sysconfig.get_path("purelib"), "nvidia", "cu13")
options = ("--cuda-reference", "--cuda-archs=90", f"--cuda-toolkits={wheels}")
python("pytest", *options, "--cuda-strict", "--cuda-report=out.json", cwd=empty)
cells = json.loads((empty / "out.json").read_text())["cells"]
if {cell["compiler"] for cell in cells if cell["images"]} != {"nvcc", "nvrtc"}:
    sys.exit("the reference suite was not built by both compilers")
