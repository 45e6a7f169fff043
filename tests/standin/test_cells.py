"""Standing in, as a user's tests meet it: with no GPU, and on the fake one."""

import pytest

from .fake import PROGRAM, client

KERNELS = """
extern "C" __global__ void tile(float* out) {
    __shared__ volatile float room[4096];
    room[threadIdx.x] = 1;
    *out = room[0];
}
extern "C" __global__ void __launch_bounds__(128) bounded(float* out) { *out = 1; }
extern "C" __global__ void heavy(volatile float* out) {
    float live[100];
#pragma unroll
    for (int i = 0; i < 100; i++) live[i] = out[i];
#pragma unroll
    for (int i = 99; i >= 0; i--) out[i] = live[i];
}
"""


def verdicts(outcome):
    """Of each cell its status, or the code of its failure."""
    return {
        name: outcome.codes[name][0] if status == "failed" else status
        for name, status in outcome.of("status").items()
    }


def test_launches_are_checked_without_a_gpu(suite):
    suite.write("k.cu", KERNELS)
    suite.tests("""
        CASES = {
            "fits": ("tile", dict(shared_mem=48 << 10)),
            "shared": ("tile", dict(shared_mem=(48 << 10) + 1)),
            "cluster": ("tile", dict(grid=2, cluster=2)),
            "uneven": ("tile", dict(grid=3, cluster=2)),
            "resident": ("tile", dict(grid=160, cooperative=True)),
            "crowded": ("tile", dict(grid=161, cooperative=True)),
            "bounds": ("bounded", dict(block=129)),
            "registers": ("heavy", dict(block=1024)),
        }
        def launch(cell, case):
            kernel, shape = CASES[case]
            cell.build("k.cu").run(kernel, args=[None], **{"grid": 1, "block": 32, **shape})

        @pytest.mark.parametrize("case", CASES)
        def test(cuda_cell, case):
            launch(cuda_cell, case)

        @pytest.mark.cuda_matrix(stand_in=False, archs="T4")
        def test_off(cuda_cell):
            launch(cuda_cell, "shared")

        @pytest.mark.cuda_matrix(per="list", archs="75")
        def test_list(cuda_cell):
            launch(cuda_cell, "shared")

        def test_limits(cuda_cell):
            gpu = cuda_cell.limits
            assert cuda_cell.gpu is None
            assert (
                *(gpu.shared_per_block, gpu.shared_per_sm, gpu.threads_per_sm, gpu.blocks_per_sm),
                *(gpu.registers_per_block, gpu.clusters, gpu.sm_count, gpu.memory),
            ) == {
                "75": (65536, 65536, 1024, 16, 65536, False, 40, 14930 << 20),
                "90": (232448, 233472, 2048, 32, 65536, True, None, None),
            }[cuda_cell.archs[0]]
    """)
    outcome = suite.run("--cuda-compilers=nvrtc", archs="Tesla T4,90")
    limit, feature = "resource-limit", "feature-needs-arch"
    expected = {
        "fits": ("built", "built"),
        "shared": (limit, "built"),
        "cluster": (feature, "built"),
        "uneven": (feature, "bad-arguments"),
        "resident": ("built", "built"),
        "crowded": (limit, "built"),
        "bounds": (limit, limit),
        "registers": (limit, limit),
    }
    assert verdicts(outcome) == {
        **{f"test[{case}-nvrtc-t4]": on_t4 for case, (on_t4, _) in expected.items()},
        **{f"test[{case}-nvrtc-sm90]": on_90 for case, (_, on_90) in expected.items()},
        "test_off[nvrtc-t4]": "built",
        "test_list[nvrtc-sm75]": "built",
        "test_limits[nvrtc-t4]": "unverified",
        "test_limits[nvrtc-sm90]": "unverified",
    }
    models = outcome.of("gpu_model")
    assert (models["test[fits-nvrtc-t4]"], models["test[fits-nvrtc-sm90]"]) == ("T4", None)
    shared = outcome.of("diagnoses")["test[shared-nvrtc-t4]"][0]
    assert "65537 bytes" in shared["summary"] and "65536" in shared["summary"]
    assert shared["evidence"][-1].startswith("this affects T4; sm_")
    assert "at most 49152 dynamic bytes" in shared["fix"]


def test_a_program_on_the_fake_gpu(fake_suite, fake_gpu, run_command):
    fake_suite.write("app.cu", PROGRAM)
    fake_suite.tests(f"""
        @pytest.fixture
        def app(cuda_cell):
            return cuda_cell.build("app.cu", kind="executable", flags=["-Xlinker={fake_gpu.runtime}"])

        def test_fits(app):
            assert app.execute(["65536"]).stdout == "7 0\\n"

        def test_ignored(app):
            app.execute(["65537"])

        def test_unchecked(app):
            assert app.execute(["65537"], check=False).stdout == "7 1\\n"

        def test_idle(app):
            app.execute(["-1"])

        @pytest.mark.cuda_matrix(stand_in=False)
        def test_off(app, cuda_cell):
            assert app.execute(["65537"]).stdout == "9 0\\n"
            assert cuda_cell.limits.shared_per_block == 227 << 10
    """)  # noqa: E501
    outcome = fake_suite.run(archs="T4")
    assert verdicts(outcome) == {
        "test_fits[nvcc-t4]": "jit",
        "test_ignored[nvcc-t4]": "resource-limit",
        "test_unchecked[nvcc-t4]": "built",
        "test_idle[nvcc-t4]": "built",
        "test_off[nvcc-t4]": "jit",
    }, outcome.text
    stood_in_for = {
        name: [r["stood_in_for"] for r in ran] for name, ran in outcome.of("ran").items()
    }
    assert (stood_in_for["test_fits[nvcc-t4]"], stood_in_for["test_off[nvcc-t4]"]) == (
        ["75"],
        [None],
    )
    assert outcome.codes["test_unchecked[nvcc-t4]"] == ["resource-limit"]
    assert outcome.of("reason")["test_idle[nvcc-t4]"] == "the program launched no kernel"
    repeat = outcome.of("command")["test_ignored[nvcc-t4]"]
    assert repeat[:4] == ["cudamatrix", "run", "--gpu", "T4"]
    again = run_command("T4", *repeat[repeat.index("--") + 1 :])
    assert again.verdict == "resource-limit"


CALLS = """
    import os
    from pathlib import Path

    def test_plain(cuda_cell):
        line = ["sh", "-c", 'echo "$PWD $ADDED"; echo low >&2; nvcc --version']
        done = cuda_cell.call(line, cwd="sub", env={"ADDED": "yes"})
        assert done.stdout.startswith(f"{Path(__file__).parent / 'sub'} yes\\n")
        assert f"release {cuda_cell.toolkit.version}" in done.stdout and done.stderr == "low\\n"

    def test_launches(cuda_cell):
        cuda_cell.call(LAUNCHES)

    def test_refused(cuda_cell):
        cuda_cell.call(REFUSED)

    def test_fails(cuda_cell):
        cuda_cell.call(["sh", "-c", "exit 4"])

    def test_unchecked(cuda_cell):
        assert cuda_cell.call(["sh", "-c", "exit 4"], check=False).returncode == 4

    def test_absent(cuda_cell):
        cuda_cell.call(["./absent"])

    def test_slow(cuda_cell):
        cuda_cell.call(["sleep", "60"], timeout=0.1)

    def test_one_string(cuda_cell):
        with pytest.raises(ValueError, match="is not a list"):
            cuda_cell.call("make test")
"""


@pytest.fixture
def calls(fake_suite, images):
    loaded = f"kernel({images.ptx(75)!r})"
    commands = {
        "LAUNCHES": client(f"plain({loaded})"),
        "REFUSED": client(f"sys.exit(extended({loaded}, [(CLUSTER, 2)], grid=2) and 5)"),
    }
    fake_suite.write("sub/empty", "")
    fake_suite.tests("".join(f"    {name} = {argv}\n" for name, argv in commands.items()) + CALLS)
    return fake_suite


def test_call(calls):
    outcome = calls.run("-k", "t4 or launches", archs="T4,B200")
    assert verdicts(outcome) == {
        "test_plain[nvcc-t4]": "unverified",
        "test_launches[nvcc-t4]": "jit",
        "test_launches[nvcc-b200]": "retargeted",
        "test_refused[nvcc-t4]": "feature-needs-arch",
        "test_fails[nvcc-t4]": "program-failed",
        "test_unchecked[nvcc-t4]": "unverified",
        "test_absent[nvcc-t4]": "program-failed",
        "test_slow[nvcc-t4]": "timeout",
        "test_one_string[nvcc-t4]": "unverified",
    }, outcome.text


def test_turned_off_a_call_is_neither_refused_nor_shown_as_run(calls, fake_gpu):
    outcome = calls.passes("--cuda-stand-in=off", "-k", "refused", archs="T4")
    assert outcome.of("status") == {"test_refused[nvcc-t4]": "unverified"}
    assert outcome.of("reason") == {
        "test_refused[nvcc-t4]": "without a stand-in, no launch is seen"
    }
    assert fake_gpu.take_launches() == ["tile ptx 75"]


def test_a_command_can_have_the_gpu_alone_within_the_test_that_holds_it(fake_suite):
    fake_suite.tests("""
    import sys
    ALONE = '''
    from pytest_cudamatrix._gpu.driver import probe_driver
    from pytest_cudamatrix._gpu.lock import gpu_lock
    with gpu_lock(probe_driver().gpus[0], exclusive=True):
        print("alone")
    '''

    MODES = ["shared", pytest.param("alone", marks=pytest.mark.cuda_exclusive)]

    @pytest.mark.parametrize("mode", MODES)
    def test_it(cuda_cell, mode):
        assert cuda_cell.call([sys.executable, "-c", ALONE], timeout=30).stdout == "alone\\n"
    """)
    assert set(fake_suite.run(archs="90").of("outcome").values()) == {"passed"}


def test_a_test_that_only_builds_starts_no_process_on_the_gpu(fake_suite):
    fake_suite.tests("""
        from pytest_cudamatrix._gpu.devices import GpuChild

        def test(cuda_cell, monkeypatch):
            monkeypatch.setattr(GpuChild, "__init__", None)
            assert cuda_cell.gpu and cuda_cell.build("saxpy.cu").images
    """)
    assert fake_suite.passes().of("status") == {"test[nvcc-sm80]": "built"}
