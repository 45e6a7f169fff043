"""The reference kernels under clang, on a real GPU."""


def test_the_reference_kernels_run_as_a_t4_and_as_the_gpu_itself(gpu, gpu_suite, clang):
    name, gpu_suite.toolkit = clang
    options = ("--cuda-reference", f"--cuda-compilers={name}", "--cuda-require=ran")
    outcome = gpu_suite.passes(*options, archs=f"T4,{gpu.arch}")
    assert {"native"} <= set(outcome.of("status").values()) <= {"native", "jit", "retargeted"}
