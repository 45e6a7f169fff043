"""The names that `pytest_cudamatrix` exports."""

from ._base.diagnosis import Diagnosis
from ._base.errors import BuildError, CudaMatrixError, LaunchError, LoadError
from ._binary.verdict import Verdict
from ._cell.build import Build
from ._cell.cell import Cell
from ._cuda.arch import Arch
from ._cuda.arch_list import ArchList
from ._cuda.gpu import Gpu
from ._cuda.image import Image
from ._cuda.limits import Limits
from ._cuda.resources import Resources
from ._cuda.version import Version
from ._gpu.arguments import DeviceBuffer
from ._toolkit.toolkit import Toolkit
from ._tools.inspect import InspectedFile, Inspection, inspect
from ._verdict.observation import Run

__all__ = [
    "Arch",
    "ArchList",
    "Build",
    "BuildError",
    "Cell",
    "CudaMatrixError",
    "DeviceBuffer",
    "Diagnosis",
    "Gpu",
    "Image",
    "InspectedFile",
    "Inspection",
    "LaunchError",
    "Limits",
    "LoadError",
    "Resources",
    "Run",
    "Toolkit",
    "Verdict",
    "Version",
    "inspect",
]
