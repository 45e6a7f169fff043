"""Kernel arguments, checked against the kernel's parameters before anything is launched."""

from __future__ import annotations

import ctypes
import itertools
import operator
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from .._base.diagnosis import Diagnosis
from .._base.errors import LaunchError
from .._build.artifact import Signature

if TYPE_CHECKING:
    from numpy.typing import NDArray


class DeviceBuffer:
    """Made by `cuda_cell.to_device`. It lasts until the end of its test."""

    def __init__(self, number: int, array: NDArray[Any], fetch: Callable[[DeviceBuffer], bytes]):
        self.shape, self.dtype = array.shape, array.dtype
        self._number, self._initial, self._fetch = number, array.tobytes(), fetch

    def get(self) -> NDArray[Any]:
        """A copy of what it holds now."""
        import numpy as np

        return np.frombuffer(self._fetch(self), self.dtype).reshape(self.shape).copy()


_POINTER = 8
_MOST_THREADS = 1024
# The NumPy kinds and sizes that suit each element type. Bytes and structs take anything.
_ELEMENTS = {
    "float": ("f4", "c8"),
    "double": ("f8", "c16"),
    "short": ("i2", "u2", "f2"),
    "int": ("i4", "u4"),
    "long": ("i8", "u8"),
    "longlong": ("i8", "u8"),
    "bool": ("b1", "i1", "u1"),
    "__half": ("f2", "u2", "i2"),
    "__nv_bfloat16": ("u2", "i2"),
}


def bad(summary: str, fix: str) -> LaunchError:
    return LaunchError(Diagnosis("bad-arguments", summary, (), fix))


@dataclass
class Arguments:
    # Bytes to pass by value, or the number of a buffer whose address to pass.
    values: list[bytes | int] = field(default_factory=list)
    arrays: dict[int, NDArray[Any]] = field(default_factory=dict)
    buffers: list[DeviceBuffer] = field(default_factory=list)

    def write_back(self, results: dict[int, bytes]) -> None:
        import numpy as np

        for number, array in self.arrays.items():
            if array.flags.writeable:
                array[...] = np.frombuffer(results[number], array.dtype).reshape(array.shape)
            elif results[number] != array.tobytes():
                position = self.values.index(number) + 1
                summary = f"the kernel wrote to argument {position}, which is a read-only array"
                raise bad(summary, "pass a writable copy")


def dimensions(name: str, value: object) -> tuple[int, ...]:
    try:
        parts: Any = value if isinstance(value, tuple | list) else (value,)
        sizes = tuple(map(operator.index, parts))
    except TypeError:
        sizes = ()
    if not 1 <= len(sizes) <= 3 or not all(0 < size < 1 << 31 for size in sizes):
        raise bad(f"{name}={value!r} is not a launch shape", "give one to three positive integers")
    sizes += (1,) * (3 - len(sizes))
    if name == "block" and sizes[0] * sizes[1] * sizes[2] > _MOST_THREADS:
        raise bad(f"block={value!r} has over {_MOST_THREADS} threads", "use more, smaller blocks")
    return sizes


def check_array(what: str, array: NDArray[Any]) -> None:
    """Refuse an array whose bytes the kernel could take for something else."""
    if array.dtype.hasobject or array.dtype.kind in "UT":
        raise bad(f"{what} holds Python objects or text ({array.dtype})", "give it a numeric dtype")
    if not array.dtype.isnative:
        raise bad(f"{what} is in the other byte order", "convert it with astype")
    steps = [abs(step) for step, size in zip(array.strides, array.shape, strict=True) if size > 1]
    if 0 not in steps and steps != sorted(steps, reverse=True):
        raise bad(
            f"{what} is not in row-major order, so its layout on the GPU would be a guess",
            "pass np.ascontiguousarray(a) for row-major data, or a.T for column-major",
        )


def checked_arguments(
    kernel: str, signature: Signature, args: object, numbers: Iterator[int]
) -> Arguments:
    import numpy as np

    if not isinstance(args, tuple | list):
        raise bad(f"args is a {type(args).__name__}", "give a tuple, as in args=(x,)")
    if len(args) != len(signature):
        sizes = ", ".join(str(size) for size, _ in signature)
        takes = f"{len(signature)} arguments" + (f" (of {sizes} bytes)" if sizes else "")
        raise bad(f"{kernel} takes {takes}, but got {len(args)}", "pass one for each parameter")
    checked = Arguments()
    for position, (value, (size, kind)) in enumerate(zip(args, signature, strict=True), 1):
        what = f"argument {position} of {kernel}"
        if not (value is None or isinstance(value, np.ndarray | DeviceBuffer)):
            checked.values.append(_by_value(what, value, size, kind))
        elif size != _POINTER or kind == "float":
            summary = f"{what} is passed as a pointer, but the parameter is {_named(size, kind)}"
            raise bad(summary, "pass a scalar; for a struct, one element such as params[0]")
        elif isinstance(value, DeviceBuffer):
            checked.buffers.append(value)
            checked.values.append(value._number)
        elif value is None:
            checked.values.append(bytes(_POINTER))
        else:
            check_array(what, value)
            known = (number for number, array in checked.arrays.items() if _same(array, value))
            number = next(known, None) or next(numbers)
            if number not in checked.arrays or value.flags.writeable:
                checked.arrays[number] = value
            checked.values.append(number)
    _refuse_overlap(kernel, list(checked.arrays.values()))
    return checked


def mistyped_arrays(kernel: str, args: Sequence[object]) -> list[Diagnosis]:
    """Errors for arrays whose elements are not what a C++ symbol says its pointers point to."""
    import numpy as np

    inner, depth, start = list[str](), 0, 0
    text = kernel.replace("(anonymous namespace)", "")
    for index, char in enumerate(text):
        depth += (char in "(<") - (char in ")>")
        if depth == 1 and char == "(":
            inner, start = [], index + 1
        elif (depth, char) in ((1, ","), (0, ")")) and start:
            inner.append(text[start:index])
            start = index + 1
    warnings = []
    for position, (declared, value) in enumerate(zip(inner, args, strict=False), 1):
        pointee = re.sub(r"\b(?:const|volatile|restrict|unsigned)\b|\s", "", declared)
        match = re.fullmatch(r"u?([a-z_]+?|__nv_bfloat16)[1-4]?\*", pointee)
        fitting = _ELEMENTS.get(match[1]) if match else None
        if not (fitting and isinstance(value, np.ndarray | DeviceBuffer)):
            continue
        dtype = value.dtype
        if dtype.kind in "fciub" and f"{dtype.kind}{dtype.itemsize}" not in fitting:
            what = f"argument {position} of {kernel} is an array of {dtype}"
            summary = f"{what}, but the parameter is {declared.strip()}"
            fix = (
                "convert it with astype; if its bytes are meant, pass a view of that type, "
                'or build with accept="bad-arguments"'
            )
            warnings.append(Diagnosis("bad-arguments", summary, (), fix))
    return warnings


def _same(one: NDArray[Any], other: NDArray[Any]) -> bool:
    return one is other or (
        one.ctypes.data == other.ctypes.data
        and one.nbytes == other.nbytes
        and one.flags.c_contiguous
        and other.flags.c_contiguous
    )


def _refuse_overlap(kernel: str, arrays: Sequence[NDArray[Any]]) -> None:
    import numpy as np

    for one, other in itertools.combinations(arrays, 2):
        if (one.flags.writeable or other.flags.writeable) and np.shares_memory(one, other):
            summary = f"two arguments of {kernel} overlap, but would be apart on the GPU"
            raise bad(summary, "pass copies, or the same array and an offset")


def _by_value(what: str, value: object, size: int, kind: str) -> bytes:
    import numpy as np

    wanted = _named(size, kind)
    fix = "pass a NumPy scalar of the parameter's type, such as np.int32(n) or np.float32(x)"
    if isinstance(value, np.generic):
        data = value.tobytes()
        given = {"f": "float", "i": "int", "u": "int", "b": "int"}.get(value.dtype.kind)
        # A half travels as a 16-bit integer or as a struct.
        clash = kind in ("float", "int") and given not in (kind, None) and size > 2
        if len(data) != size or clash:
            raise bad(
                f"{what} is {value.dtype} ({len(data)} bytes), but the parameter is {wanted}", fix
            )
        return data
    if isinstance(
        value, ctypes.Structure | ctypes.Union | ctypes.Array | ctypes._SimpleCData | bytes
    ):
        if len(data := bytes(value)) != size:
            raise bad(
                f"{what} has {len(data)} bytes, but the parameter is {wanted}", "mind its padding"
            )
        return data
    if kind == "float" and isinstance(value, int | float) and size in (4, 8):
        try:
            return struct.pack("f" if size == 4 else "d", value)
        except (OverflowError, struct.error):
            raise bad(f"{what} is {value}, which does not fit {wanted}", fix) from None
    if kind == "int" and isinstance(value, int):
        if not -(1 << 8 * size - 1) <= value < 1 << 8 * size:
            raise bad(f"{what} is {value}, which does not fit {wanted}", fix)
        return value.to_bytes(size, "little", signed=value < 0)
    if hasattr(value, "__cuda_array_interface__"):
        fix = "kernels run in another process: pass a NumPy array, or use build.load()"
    raise bad(f"{what} is a {type(value).__name__}, but the parameter is {wanted}", fix)


def _named(size: int, kind: str) -> str:
    integer = "integer or pointer" if size == _POINTER else "integer"
    return f"a {size}-byte " + {"float": "float", "int": integer}.get(kind, "value")
