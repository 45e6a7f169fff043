"""Small images, assembled from PTX by a real toolkit. That takes a fraction of a compile."""

import subprocess

from pytest_cudamatrix._toolkit.toolkit import find_tool

# Volatile accesses keep their order, so `heavy` holds all of these values at once.
_LIVE = range(100)
_KERNELS = f"""
.visible .entry tile() {{ ret; }}
.visible .entry other() {{ ret; }}
.visible .entry bounded() .maxntid 128, 1, 1 {{ ret; }}
.visible .entry with_static() {{
    .shared .align 4 .b8 room[40960];
    st.volatile.shared.u32 [room], 1;
    ret;
}}
.visible .entry heavy(.param .u64 data) {{
    .reg .u64 %at;
    .reg .u32 %r<{len(_LIVE)}>;
    ld.param.u64 %at, [data];
    {"".join(f"ld.volatile.global.u32 %r{i}, [%at+{4 * i}];" for i in _LIVE)}
    {"".join(f"st.volatile.global.u32 [%at+{4 * i}], %r{i};" for i in reversed(_LIVE))}
    ret;
}}
"""


class Images:
    """Each method returns the path of a file, as a string. `isa` is the PTX's version."""

    def __init__(self, toolkit, folder, isa="8.0"):
        self.toolkit, self._folder, self._isa = toolkit, folder, isa

    def ptx(self, arch):
        path = self._folder / f"{arch}.ptx"
        head = f"// fatbinary drops the first line.\n.version {self._isa}\n.target sm_{arch}\n"
        path.write_text(f"{head}.address_size 64\n{_KERNELS}")
        return str(path)

    def cubin(self, arch, code_path=None):
        path = self._folder / f"{arch}-from-{code_path or arch}.cubin"
        if not path.exists():
            self._run("ptxas", f"-arch=sm_{arch}", self.ptx(code_path or arch), "-o", path)
        return str(path)

    def fatbin(self, listed):
        """Of images such as "sm_75 compute_75 sm_90<75"; the last has the code path of 75."""
        path = self._folder / f"{listed.replace(' ', '+').replace('<', '-')}.fatbin"
        options = []
        for word in listed.split():
            kind, _, archs = word.partition("_")
            arch, _, code_path = archs.partition("<")
            file = self.cubin(arch, code_path) if kind == "sm" else self.ptx(arch)
            options.append(
                f"--image3=kind={'elf' if kind == 'sm' else 'ptx'},sm={arch},file={file}"
            )
        if not path.exists():
            self._run("fatbinary", "-64", f"--create={path}", *options)
        return str(path)

    def _run(self, tool, *arguments):
        subprocess.run([find_tool(self.toolkit, tool), *arguments], check=True)
