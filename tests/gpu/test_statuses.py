"""Each status, as a real driver gives it."""

import pytest

BOTH = "--cuda-compilers=nvcc,nvrtc"
SAXPY_TEST = """
    def test_a(cuda_cell):
        run_saxpy(cuda_cell.build("saxpy.cu"))
"""


@pytest.mark.parametrize("workers", ["-n0", "-n4"])
def test_the_reference_suite_proves_what_the_gpu_can(suite, gpu, below, above, workers):
    outcome = suite.passes(
        "--cuda-reference", "--cuda-require-gpu", workers, archs=f"{below},{gpu.arch},{above}"
    )
    expected = {(below,): "jit", (gpu.arch,): "native", (above,): "retargeted"}
    expected[below, gpu.arch, above] = "jit"
    for cell in outcome.report["cells"]:
        assert cell["status"] == expected[tuple(cell["archs"])], cell
        assert [run["arch"] for run in cell["ran"]] == cell["archs"][:1]
    assert {cell["compiler"] for cell in outcome.report["cells"]} == {"nvcc", "nvrtc"}


def test_sass_for_an_older_gpu_is_retargeted_and_the_reason_is_kept(suite, below):
    outcome = suite.passes("--cuda-reference", "-k", "probe or fp16", archs=f"sm_{below}")
    assert set(outcome.of("status").values()) == {"retargeted"}
    assert all("no-kernel-image" in reason for reason in outcome.of("reason").values())


def test_a_whole_list_runs_one_image_and_is_never_retargeted(suite, gpu, below):
    suite.tests(
        "pytestmark = pytest.mark.cuda_matrix(per='list')\n" + SAXPY_TEST.replace("\n    ", "\n")
    )
    outcome = suite.passes(BOTH, archs=f"{below},{gpu.arch}|sm_{below}")
    for compiler in ("nvcc", "nvrtc"):
        ran = outcome.of("ran")[f"test_a[{compiler}-sm{below}_{gpu.arch}]"]
        assert [(run["arch"], run["via"]) for run in ran] == [(gpu.arch, "native")]
        assert outcome.of("status")[f"test_a[{compiler}-sm{below}_noptx]"] == "built"


def test_ptx_newer_than_the_driver(suite, gpu, below, toolkits):
    newer = [t for t in toolkits if t.version > gpu.driver and t.version.major == gpu.driver.major]
    if not newer:
        pytest.skip("no toolkit is newer than the driver")
    suite.tests("""
        def test_path(cuda_cell):
            run_saxpy(cuda_cell.build("saxpy.cu"))

        @pytest.mark.cuda_matrix(per="list")
        def test_artifact(cuda_cell):
            run_saxpy(cuda_cell.build("saxpy.cu"))
    """)
    outcome = suite.run(archs=below, toolkits=str(newer[-1].root))
    assert outcome.of("status")[f"test_path[nvcc-sm{below}]"] == "retargeted"
    assert outcome.codes[f"test_artifact[nvcc-sm{below}]"] == ["ptx-too-new"]


def test_required_proof(suite, gpu, below):
    suite.tests(SAXPY_TEST)
    assert suite.run("--cuda-require=ran", archs=f"{below},{gpu.arch}").ret == 0
    assert suite.run("--cuda-require=native", archs=f"{below},{gpu.arch}").codes == {
        f"test_a[nvcc-sm{below}]": ["proof-too-weak"],
        f"test_a[nvcc-sm{gpu.arch}]": [],
    }


def test_the_weakest_run_counts_and_load_is_no_run(suite, gpu):
    suite.tests("""
        def test_two(cuda_cell):
            run_saxpy(cuda_cell.build("saxpy.cu"))
            run_saxpy(cuda_cell.build("saxpy.cu", kind="ptx"))

        def test_load(cuda_cell):
            import cupy
            x, y = cupy.ones(8, "f4"), cupy.ones(8, "f4")
            kernel = cuda_cell.build("saxpy.cu").load().get_function("saxpy")
            kernel((1,), (8,), (np.float32(2), x, y, np.int32(8)))
            assert y.get().tolist() == [3] * 8

        def test_wrong(cuda_cell):
            run_saxpy(cuda_cell.build("saxpy.cu"))
            assert 1 == 2
    """)
    outcome = suite.run(archs=gpu.arch)
    assert sorted(outcome.of("status").items()) == [
        (f"test_load[nvcc-sm{gpu.arch}]", "built"),
        (f"test_two[nvcc-sm{gpu.arch}]", "jit"),
        (f"test_wrong[nvcc-sm{gpu.arch}]", "failed"),
    ]
    assert outcome.codes[f"test_wrong[nvcc-sm{gpu.arch}]"] == ["wrong-result"]


def test_require_gpu_fails_a_run_in_which_nothing_ran(suite, above):
    suite.tests(SAXPY_TEST)
    outcome = suite.run("--cuda-require-gpu", "--cuda-stand-in=off", archs=above)
    assert outcome.ret == 1
    assert outcome.report["problems"] == ["--cuda-require-gpu: no cell ran on a GPU"]


PROGRAM = """
#include <cstdio>
#include <cstdlib>
__global__ void arch(int* out) {
#ifdef __CUDA_ARCH__
    *out = __CUDA_ARCH__;
#endif
}
int main(int argc, char** argv) {
    int* out;
    int found = 0;
    cudaMalloc(&out, 4);
    arch<<<1, 1>>>(out);
    if (cudaMemcpy(&found, out, 4, cudaMemcpyDeviceToHost) || !found) return 9;
    printf("ran as %d\\n", found);
    return argc > 1 ? atoi(argv[1]) : 0;
}
"""


def test_programs_follow_the_same_rules(suite, gpu, below):
    for name in ("good", "waived", "bad", "relocatable"):
        suite.write(f"{name}.cu", PROGRAM)
    lines = "waived.cu args=77\n bad.cu args=3\n relocatable.cu flags=-rdc=true"
    suite.write("pytest.ini", f"[pytest]\ncuda_source_options = {lines}\n")
    (suite.path / "saxpy.cu").unlink()
    outcome = suite.run("--cuda-sources=*.cu", "-rP", archs=f"{below},{gpu.arch}|sm_{below}")
    statuses = {}
    for cell in outcome.report["cells"]:
        statuses.setdefault(cell["nodeid"].partition(".")[0], set()).add(cell["status"])
    ran = {"native", "jit", "retargeted"}
    assert statuses == {"good": ran, "relocatable": ran, "waived": {"skipped"}, "bad": {"failed"}}
    assert "program-failed: the program exited with 3" in outcome.text
    assert f"ran as {below}0" in outcome.text


def test_a_bundle_runs_with_no_toolkit(suite, gpu, below, monkeypatch):
    suite.tests(SAXPY_TEST)
    with monkeypatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        target = f"--cuda-target-gpu={gpu.arch}@{gpu.driver}"
        suite.passes(BOTH, target, "--cuda-fuzz=3", "--cuda-export=b.zip", archs=f"sm_{below}")
    monkeypatch.setenv("PATH", "/nowhere")
    outcome = suite.passes("--cuda-import=b.zip", archs=None, toolkits=False)
    assert list(outcome.of("status").values()) == ["retargeted"] * 2
    assert [fuzz["examples"] for fuzz in outcome.of("fuzz").values()] == [3, 3]
    assert not any("skipped" in fuzz["statuses"] for fuzz in outcome.of("fuzz").values())


def test_the_reference_suite_from_a_bundle_ends_as_a_direct_run(suite, gpu, below, toolkits):
    """With the newest toolkit, whose PTX the driver may not know."""
    suite.toolkit = [t for t in toolkits if t.nvrtc and t.version.major <= gpu.driver.major][-1]
    archs, target = f"{below},{gpu.arch}", f"--cuda-target-gpu={gpu.arch}@{gpu.driver}"
    direct = suite.passes("--cuda-reference", archs=archs)
    with pytest.MonkeyPatch.context() as hidden:
        hidden.setenv("CUDA_VISIBLE_DEVICES", "")
        suite.passes("--cuda-reference", target, "--cuda-export=b.zip", archs=archs)
    imported = suite.passes("--cuda-reference", "--cuda-import=b.zip", archs=None, toolkits=False)
    assert imported.of("status") == direct.of("status")
    assert "native" in direct.of("status").values()
