"""Error statuses of the runtime and the driver, and failures of running kernels."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..._base.diagnosis import Diagnosis
from ..._cuda.limits import limits_of
from ..context import Clues
from ..hit import Hit
from ..rule import Judge, Rule, Scope, Weight
from .devices import NO_SUCH_GPU, other_than_a_number
from .driver import old_driver
from .load import bad_image, no_image, ptx_too_new
from .status_advice import FIXES, SUMMARIES
from .statuses import RENUMBERED, STATUSES, Status

_JUDGES: dict[int, Judge] = {209: no_image, 98: no_image, 222: ptx_too_new, 35: old_driver}
_JUDGES[200] = bad_image
_OTHER_VENDOR = r"\bhip(?:error|\b)|\brocm|\bmusa|\bsycl|opencl|\bcl_"
_ONLY_NAMED = (
    r"^\w+ = \d+,?$|\bpassed\b|\[ +ok +\]|deprecated|declared|is undefined|enumerat|not handled"
)
# Messages that other software prints too.
_COMMON_WORDS = {46, 716, 802, 718, 201, 400, 709}
# Statuses whose driver name is known in any spelling: "Invalid PTX", InvalidPtx, ERROR_INVALID_PTX.
_RESPELT = {209, 218, 222, 700, 701}
# Messages as they are cut short by a wrapped line, or retold.
_SHORTENED = {
    209: r"no kernel image (?:is|available|for)\b",
    222: r"with an unsupported toolchain",
    700: r"illegal memory access",
    218: r"ptx jit (?:compilation )?failed",
    701: r"too many resources requested",
    35: r"insufficient for cuda runtime",
    200: r"cuda_error_invalid_source\b",
}
_WORD = r"(?:_t)?(?: code| number| no\.?|: \(err_no)?"
_NUMBER = r"[ :=(#\['\"-]{1,5}0{0,3}(?P<number>[1-9]\d{0,2})\b(?![.,]\d|x| ?[mgk]i?b)"


def _is_the_runtimes(hit: Hit) -> bool:
    """The runtime finds kernels by itself; only the driver's callers give it names."""
    return not re.search(
        r"cu(?:Module|Library)Get|_ERROR_NOT_FOUND|nvrtc|driver|Driver", hit.window
    )


def _diagnose(status: Status, hit: Hit, clues: Clues) -> Diagnosis | None:
    if status.number == 101 and (found := other_than_a_number(hit, clues)):
        return found
    if status.number == 98 and not clues.context.gpu:
        found = no_image(hit, clues)
        fix = f"{found.fix}. If the architecture is there, the code was compiled with another CUDA "
        return hit.says(
            found.code, found.summary, fix + "than it runs with: rebuild it with that one"
        )
    toolkit, driver = clues.toolkit, clues.driver
    if status.number == 36 and toolkit and driver and driver.major > toolkit.major:
        summary = f"the program, built with CUDA {toolkit}, asks for a call in a form that the "
        fix = f"update the program to a release for CUDA {driver.major}, or use an older driver"
        return hit.says("api-removed", summary + f"driver (CUDA {driver}) does not have", fix)
    if status.number in _JUDGES:
        return _JUDGES[status.number](hit, clues)
    if status.number == 13 and not (clues.context.gpu or "invalidsymbol" in hit.text.lower()):
        return no_image(hit, clues)  # Older runtimes say this of a build that lacks the GPU.
    if status.number == 500 and not clues.context.gpu and _is_the_runtimes(hit):
        found = no_image(hit, clues)
        summary = "a kernel or a variable is missing from the device code that was loaded"
        fix = f"the build may lack this GPU: {found.fix}. If the program looks it up by name, "
        fix += "check that name"
        return hit.says("kernel-not-found", summary, fix)
    name = status.names[-1].replace("_", " ").lower() if status.names[-1].isupper() else ""
    what = NO_SUCH_GPU if status.number == 101 else SUMMARIES[status.code]
    summary = f"{what} ({name or status.message}, error {status.number})"
    fix = FIXES.get(status.number, "")
    if status.number == 101 and re.search(r"GetDeviceCount|cuInit", hit.text):
        fix = "no number was given yet, so correct CUDA_VISIBLE_DEVICES; if that is right, one of "
        fix += "the GPUs has failed: see nvidia-smi, and reboot"
    if (
        status.code == "kernel-fault"
        and clues.reader.runs_prebuilt
        and status.number not in (226, 721)
    ):
        fix += (
            "; " * bool(fix) + "run it with CUDA_LAUNCH_BLOCKING=1 or under compute-sanitizer to "
        )
        fix += "find the call, and check that call's indices, sizes and devices; "
        fix += "if they are right, try the newest release of the package that has the kernel"
    elif status.code == "kernel-fault" and not (fix or clues.context.gpu):
        fix = "run it under compute-sanitizer, built with -lineinfo, to find the line. If the "
        fix += "program works on other machines, take its newest release or rebuild it for this "
        fix += "GPU's architecture, and undo any overclocking"
    elif status.number == 218 and not clues.context.gpu:
        fix = (
            "build the PTX for the lowest architecture that it must run on, or take a release that "
        )
        fix += (
            "supports this GPU; if nvidia-smi shows an older CUDA than it was built with, update "
        )
        fix += "the driver. `ptxas -arch=<the GPU's>` on the PTX prints the reason, which may also "
        fix += "be too much shared memory"
    return hit.says(status.code, summary, fix)


def _by_words(status: Status) -> Judge:
    def judge(hit: Hit, clues: Clues) -> Diagnosis | None:
        about_cuda = (
            re.search(r"cuda|gpu|allocate device|\.cuh?\b|kernel|torch", hit.window, re.I)
            or clues.failed
        )
        retold = re.search(r"illegal (?:address|memory access(?! was))", hit.text, re.I)
        common = status.number in _COMMON_WORDS or retold
        if common and not about_cuda:
            return None
        return _diagnose(status, hit, clues)

    return judge


def _by_number(hit: Hit, clues: Clues) -> Diagnosis | None:
    number = int(hit["number"])
    if number == 13:
        return None  # Too often an operating system's "permission denied".
    if number < 100 and re.search(rf"\b{number}\b(?: vs\. 0\)|\)? ?[:(]) ?[a-z]+ [a-z]+", hit.text):
        return None  # The words are another status's: CUDA 10.1 changed the low numbers.
    status = next((s for s in STATUSES if s.number == RENUMBERED.get(number, number)), None)
    return _diagnose(status, hit, clues) if status else None


def _opt_in_refused(hit: Hit, clues: Clues) -> Diagnosis:
    asked = re.search(r"SharedMemorySize, (\d+)\)", hit.text)
    limits = limits_of(clues.gpu) if clues.gpu else None
    summary = (
        f"a kernel asks for more dynamic shared memory{f' ({asked[1]} bytes)' if asked else ''}"
    )
    most = "64 KB on sm_75, 99 on sm_86, sm_89 and sm_120, 163 on sm_80, and 227 on sm_90"
    if limits:
        most = f"{limits.shared_per_block >> 10} KB on {limits.arch.sm}"
    fix = f"use smaller tiles or fewer stages, or another GPU: a block gets at most {most}"
    return hit.says("resource-limit", f"{summary} than the GPU has", fix)


def _no_texture(hit: Hit, clues: Clues) -> Diagnosis:
    """A texture reference is a symbol of the device code, and is missing where that is."""
    found = no_image(hit, clues)
    fix = f"{found.fix}. If the architecture is there, bind the texture in its own file"
    return hit.says(found.code, found.summary, fix)


def _status_rules() -> Iterator[Rule]:
    for status in STATUSES:
        names = [f"CUDA_ERROR_{n}" if n.isupper() else f"cudaError{n}" for n in status.names]
        patterns = [status.message, *(rf"{name}\b" for name in names)]
        if status.number == 500:
            patterns.pop()  # CUDA_ERROR_NOT_FOUND alone is as often about a missing file.
        elif status.number in _RESPELT:
            patterns += [rf"\b(?:error_)?{status.names[-1].replace('_', '[_ ]?')}\b"]
        patterns.append(_SHORTENED.get(status.number, ""))
        yield Rule(
            status.code,
            f"{names[-1]} ({status.number})" if status.number != 500 else status.message,
            "\n".join(patterns),
            _by_words(status),
            unless=f"{_OTHER_VENDOR}|{_ONLY_NAMED}",
            weight=Weight.HINT if status.code == "call-refused" else Weight.CAUSE,
            in_warnings=status.code != "call-refused",
        )


RULES = (
    *_status_rules(),
    Rule(
        "no-kernel-image",
        "CUDA error 209 at blur.cu:40",
        rf"""
        (?:cuda error|cudaerror|cuda failure|cuda status|cudastatus|cuda result){_WORD}{_NUMBER}
        (?:cuda runtime|cuda driver|cuda api|cudart|cuda kernel) (?:api |launch )?(?:error
        ...|failure){_WORD}{_NUMBER}
        cuda (?:\w+ ){{1,2}}(?:failure|failed) with (?:error|status)(?: code)?{_NUMBER}
        cuda(?:api|driver|runtime)error{_NUMBER}
        cuda error in \w+{_NUMBER}
        (?:linker|cudaapi)error{_NUMBER}\] call to cu
        (?:cuinit|cudart init|cuda driver library init|get device count) (?:err|failure){_NUMBER}
        cuda\w* ?(?:\(\) )?(?:call )?(?:returned|failed)(?: with)?(?: error| status)?
        ...(?: code)?{_NUMBER}
        \b(?-i:cu[A-Z]\w+)(?:\([^)]{{0,60}}\))?:? (?:returned|failed)(?: with)?(?: error| status)?
        ...(?: code)?{_NUMBER}
        cuda error at \S+ code{_NUMBER}
        driver api error ={_NUMBER}
        curesult{_NUMBER}
        cuda initialization failure with error{_NUMBER}
        == cudasuccess{_NUMBER}
        cuda error: .{{0,80}}\(code{_NUMBER}
        """,
        _by_number,
        unless=r"g?make(?:\[\d+\])?: |exit (?:code|status)",
        weight=Weight.HINT,
    ),
    Rule(
        "resource-limit",
        "OutOfResources: out of resource: shared memory, Required: 131072, Hardware limit: 101376.",
        r"out of resource: (?P<what>[a-z ]+), required: (?P<need>\d+), hardware limit: "
        r"(?P<limit>\d+)",
        "a kernel needs {need} of {what}, and the GPU has {limit}",
        "use smaller blocks or fewer stages (in Triton, BLOCK sizes, num_stages and num_warps); if "
        "the kernel is a package's, take a release or a backend that supports this GPU",
    ),
    Rule(
        "resource-limit",
        "cudaFuncSetAttribute(blur, cudaFuncAttributeMaxDynamicSharedMemorySize, n): "
        "invalid argument",
        r"max_?dynamic_?shared_?(?:memory)?_?size|cudafuncsetattribute.{0,99}(?:smem|shared|shmem)",
        _opt_in_refused,
        near=r"invalid.?(?:argument|value)",
        unless=_OTHER_VENDOR,
    ),
    Rule(
        "no-kernel-image",
        "blur.cu:68: invalid texture reference",
        r"invalid texture reference",
        _no_texture,
        unless=_OTHER_VENDOR,
        near=r"(?=cuda|\.cuh?\b)",
        weight=Weight.HINT,
    ),
    Rule(
        "kernel-not-found",
        "cuModuleGetFunction failed: not found",
        r"""
        cu(?:module|library)get(?:function|global|kernel).{0,60}not.found
        nvrtc_error_name_expression_not_valid
        """,
        "the module has no kernel or symbol of that name",
    ),
    Rule(
        "bad-arguments",
        "cuLaunchKernel failed: invalid argument",
        r"""
        (?:cu(?:da)?launchkernel|launch(?:ing)? (?:the |cuda )?kernel|kernel launch).{0,80}
        ...invalid.(?:argument|value)
        """,
        "the launch was refused: its grid, block, shared memory or arguments are out of range",
        "check them; more than 48 KB of dynamic shared memory needs cudaFuncSetAttribute",
        unless=_OTHER_VENDOR,
        weight=Weight.HINT,
    ),
    Rule(
        "kernel-fault",
        "blur.cu:9: void blur(): block: [0,0,0], thread: [3,0,0] Assertion `i < n` failed.",
        r"""
        block: \[[\d,]+\], thread: \[[\d,]+\] assertion
        nvrm: xid \S+ (?:13|31), .*(?:mmu fault|exception)
        kernelexception: exception thrown during kernel execution
        cuda exception: (?:warp|lane|device) (?:illegal|misaligned|out.of.range)
        """,
        "a kernel faulted, or failed an assertion",
    ),
    Rule(
        "sanitizer-finding",
        "========= Invalid __global__ read of size 4 bytes",
        r"========= invalid __(?P<space>global|shared|local)__ (?P<access>read|write|atomic)",
        "compute-sanitizer found a bad {access} of {space} memory",
        "keep that kernel's index within its array, for sizes that its blocks don't divide too, "
        "and its pointers aligned; build with -lineinfo to see the line",
    ),
    Rule(
        "sanitizer-finding",
        "========= Leaked 4096 bytes at 0x7f0000000000",
        r"========= (?:leaked [\d,]+ bytes|host api memory access error|malloc/free \w+ enc)",
        "compute-sanitizer found device memory that is leaked, or freed or copied wrongly",
        "correct the allocation, copy or free at the host frames that it lists",
    ),
    Rule(
        "sanitizer-finding",
        "========= Error: Race reported between Write access at blur+0x90",
        r"========= (?:\w+: )?(?:race reported|uninitialized __|barrier error|potential \w+ "
        r"hazard)",
        "compute-sanitizer found a race, a bad barrier or a read of uninitialised memory",
    ),
    Rule(
        "resource-limit",
        "cudaErrorMemoryAllocation: out of memory",
        r"""
        cuda_error_out_of_memory
        cudaerrormemoryallocation
        out of memory allocating
        """,
        "the GPU is out of memory",
        "use smaller buffers, or run fewer tests on the GPU at once",
        scope=Scope.OWN,
    ),
)
