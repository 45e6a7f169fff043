"""Host code from a CUDA compiler that does not link or load: kernels' stubs, and libstdc++."""

from __future__ import annotations

from ..rule import Rule, Weight

_HIDDEN = "CUDA 13 hides the host stub of a template kernel, and another file launches it"

RULES = (
    Rule(
        "kernel-stub-hidden",
        'a.cuh(12): warning #20280-D: when "-static-global-template-stub=true" in whole program '
        "compilation mode, a __global__ function template must have a definition",
        r"when '?-static-global-template-stub=true",
        _HIDDEN,
        in_warnings=True,
        near=r"\berror\b|undefined|unresolved|\.cuh?\(\d+\)",
        weight=Weight.HINT,
    ),
    Rule(
        "kernel-stub-hidden",
        "ld: launch.cu.o: hidden symbol `_Z5scaleIfEvPT_' isn't defined",
        r"""
        hidden symbol '(?:_z\w+?i\w+ev\w*|void [\w:]+<.*)' isn't defined
        undefined hidden symbol:? '?(?:_z\w+?i\w+ev|void [\w:]+<)
        """,
        _HIDDEN,
        near=r"\.cu\b|cuda|nvcc|tmpxft|kernel",
    ),
    Rule(
        "library-not-found",
        "ld: libapp.a(blur.o): undefined reference to symbol '__cxa_guard_acquire@@CXXABI_1.3'",
        r"undefined (?:reference to|symbol:?) (?:symbol )?'?(?P<name>__cxa_guard_(?:acq|rel)\w+)",
        "an object needs {name}, as those from CUDA 13 do, and the link lacks libstdc++",
        "add -lstdc++ to the link, or link with the C++ compiler in place of the C or Fortran one",
        weight=Weight.HINT,
    ),
    Rule(
        "host-library-mismatch",
        "ImportError: /env/lib/libstdc++.so.6: version `GLIBCXX_3.4.32' not found "
        "(required by /cache/ext/blur.so)",
        r"""
        (?:import|os)error: .*libstdc\+\+\S* version '(?P<version>(?:glibcxx|cxxabi)_[\d.]+)' not
        ... found.*(?:ext|cuda|_c\b|_c\.|kernel|triton|_ops)
        """,
        "an extension was built by a GCC that needs {version}, and the libstdc++ in use is older",
        "update the environment's libstdc++ (`conda install -c conda-forge libstdcxx-ng`), or "
        "rebuild the extension with the environment's own compiler",
        weight=Weight.HINT,
    ),
)
