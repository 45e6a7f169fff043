"""A launch that asks for more than the GPU has, in any tool's words."""

from __future__ import annotations

import re

from ..._base.diagnosis import Diagnosis
from ..context import Clues
from ..hit import Hit
from ..rule import Rule, Weight

# What the GPUs from sm_50 on allow a block, in bytes. No other memory has these limits.
_SHARED_LIMITS = {size << 10 for size in (48, 64, 96, 99, 100, 163, 164, 227, 228)}
_AMOUNT = re.compile(r"(?<![\w.:/-])(\d[\d,]*\d)(?![\d.]?\d) ?(ki?b)?(?![a-z]{2}\w*\.|_)", re.I)
_NOT_A_GPUS = r"\bshm|dataloader|nccl|segment|\bhip|rocm|vulkan|\blds\b|metal|opencl"


def _asked_and_limit(hit: Hit, clues: Clues) -> Diagnosis | None:
    """The line has a GPU's limit, and a larger number."""
    amounts = [int(n.replace(",", "")) << 10 * bool(k) for n, k in _AMOUNT.findall(hit.text)]
    limit = min(_SHARED_LIMITS.intersection(amounts), default=0)
    asked = min((amount for amount in amounts if limit < amount < 64 * limit), default=0)
    if not asked:
        return None
    summary = f"a kernel needs {asked} bytes of shared memory, and the GPU allows {limit}"
    fix = "use smaller tiles or blocks, or fewer stages (in Triton, BLOCK sizes and num_stages); "
    fix += "if the kernel is a package's, take a release or a backend that supports this GPU"
    return hit.says("resource-limit", summary, fix)


RULES = (
    Rule(
        "resource-limit",
        "the kernel requires 102400 bytes of shared memory, but the device supports 101376",
        r"""
        (?:shared.?mem|smem).*(?:\bbut\b|exceed|limit|only|too |>|insufficient|out of)
        (?:exceed|insufficient|not enough|too |out of).*(?:shared.?mem|smem)
        out of resource.*required.*hardware limit
        """,
        _asked_and_limit,
        unless=_NOT_A_GPUS,
    ),
    Rule(
        "bad-arguments",
        "RuntimeError: Triton Error [CUDA]: invalid argument",
        r"triton error \[cuda\]: invalid argument",
        "the driver refused the launch of a Triton kernel",
        "keep the grid's second and third axes within 65535, by moving a large count to its first; "
        "check that the tensors are on the current GPU",
        weight=Weight.HINT,
    ),
    Rule(
        "arch-too-new",
        'getMMAVersionSafe: Assertion `false && "computeCapability not supported"\' failed.',
        r"computecapability not supported",
        "this Triton is older than the GPU, and has no matrix instructions for it",
        "install a newer Triton, with the PyTorch release that it belongs to",
    ),
)
