"""GPUs and drivers as a user names them."""

from __future__ import annotations

import re

from .._base.errors import InputError
from .._cuda.arch import Arch
from .._cuda.gpu import Gpu
from .._cuda.limits import LIMITS
from .._cuda.products import advice_on_name, product_named
from .._cuda.releases import NEWEST_BRANCH, RELEASES, cuda_of_driver
from .._cuda.version import Version


def read_gpu(gpu: object, driver: object = None) -> Gpu:
    """A GPU as a user names it: 90, sm_90, 9.0, T4, 90@13.0 or native."""
    name, _, paired = str(gpu).partition("@")
    if paired and driver is not None:
        raise InputError(f"{gpu!r} already names a driver; give it once")
    version = read_driver(paired or driver) if paired or driver is not None else None
    if name.strip().lower() == "native":
        present = present_gpu()
        if present is None:
            raise InputError("no-device: no GPU is usable here; name one, such as 90")
        return Gpu(present.arch, version or present.driver, present.name)
    if product := product_named(name):
        return Gpu(product.arch, version or RELEASES[-1].version, product.name)
    try:
        arch = Arch(name).base
    except ValueError:
        arch = None
    if arch is None or not 20 <= arch.number < 300:
        raise InputError(f"{name!r} is not a GPU; {advice_on_name(name)}")
    return Gpu(arch, version or RELEASES[-1].version)


def read_runner(name: str) -> str:
    """The name or architecture of a GPU that the present one is held to."""
    if "@" in name:
        raise InputError(f"{name}: the present driver serves, so name the GPU alone")
    gpu = read_gpu(name)
    if gpu.arch.number not in LIMITS:
        raise InputError(f"the limits of {gpu} are not known to this release")
    return gpu.name if product_named(name) else gpu.arch


def read_driver(driver: object) -> Version:
    """The CUDA version of a driver, given as that or as the driver's own, such as 580.65.06."""
    match = re.fullmatch(
        r"(?:cuda[\s_-]*|[rv])?(\d{1,3})((?:\.\d{1,5})*)", str(driver).strip().lower()
    )
    version = None
    if match:
        branch = int(match[1])
        if branch > NEWEST_BRANCH and not cuda_of_driver(branch):
            raise InputError(
                f"the driver branch {branch} is unknown to this release; "
                "give the CUDA version that nvidia-smi shows for it, such as 13.5"
            )
        version = cuda_of_driver(branch) if branch >= 100 else Version(match[1] + match[2])
    if version is None or not RELEASES[0].version <= version < (30, 0):
        raise InputError(
            f"{driver!r} is not a driver for CUDA {RELEASES[0].version} or newer; "
            "give its CUDA version, such as 13.0, or its own, such as 580.65"
        )
    return version


def present_gpu() -> Gpu | None:
    from .driver import probe_driver

    return next(iter(probe_driver().gpus), None)
