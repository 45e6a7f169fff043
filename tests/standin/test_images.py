"""Which image reaches the driver, which is the fake one."""

import pytest

from .images import Images

LAUNCH = "sys.exit(plain(kernel(IMAGE, lazily=True)) and 3)"


@pytest.mark.parametrize(
    ("listed", "gpu", "launched", "status", "path"),
    [
        ("sm_75 compute_75 sm_90 compute_90", "T4", "ptx 75", "jit", "75"),
        ("sm_75 compute_75 sm_90 compute_90", "90", "sass 90", "native", "90"),
        ("compute_75 compute_80 compute_90", "RTX4090", "ptx 80", "jit", "80"),
        ("sm_80 compute_80 compute_86", "86", "ptx 80", "jit", "80"),
        ("sm_80 sm_90<80", "86", "sass 90", "retargeted", "80"),
    ],
)
def test_the_code_path_is_the_one_that_the_gpu_would_load(
    run_as, fake_gpu, images, listed, gpu, launched, status, path
):
    ended = run_as(gpu, LAUNCH, IMAGE=images.fatbin(listed))
    assert fake_gpu.take_launches() == [f"tile {launched}"]
    assert (ended.verdict, ended.paths) == (status, [path])


LOADS = """
    data, path, options = read(IMAGE), IMAGE.encode(), [0] * 6
    kept = ctypes.create_string_buffer(data)
    wrapper = struct.pack("2I2P", 0x466243B1, 1, ctypes.addressof(kept), 0)
    def launch(finder, error, loaded):
        error, f = (error, 0) if error else attempt(finder, loaded, b"tile")
        say(error or plain(f))
    for name, source in [
        ("cuModuleLoadData", data), ("cuModuleLoadDataEx", data), ("cuModuleLoad", path),
        ("cuModuleLoadFatBinary", data), ("cuModuleLoadFatBinary", wrapper),
    ]:
        launch("cuModuleGetFunction", *attempt(name, source, *options))
    for name, source in ("Data", data), ("Data", wrapper), ("FromFile", path):
        launch("cuLibraryGetKernel", *attempt(f"cuLibraryLoad{name}", source, *options))
    loaded = get("cuLibraryLoadData", data, *options)
    launch("cuModuleGetFunction", *attempt("cuLibraryGetModule", loaded))
    error, f = attempt("cuKernelGetFunction", kernel(IMAGE, lazily=True))
    say(error or plain(f))
    say(plain(get("cuLibraryEnumerateKernels", 1, get("cuLibraryLoadData", data, *options))))
    error, module = attempt("cuModuleLoadData", data)
    say(error or plain(get("cuModuleEnumerateFunctions", 1, module)))
"""


def test_every_way_to_load(run_as, fake_gpu, images):
    ended = run_as("T4", LOADS, IMAGE=images.fatbin("sm_75 compute_75 sm_90 compute_90"))
    assert (ended.verdict, fake_gpu.take_launches()) == ("jit", ["tile ptx 75"] * 12)
    ended = run_as("T4", LOADS, IMAGE=images.fatbin("sm_90 compute_90"))
    assert (ended.said, ended.verdict) == ([209] * 12, "no-kernel-image")
    assert not fake_gpu.take_launches()


def test_an_image_outlasts_the_call_that_promised_to_keep_it(run_as, fake_gpu, monkeypatch):
    monkeypatch.setenv("MALLOC_PERTURB_", "165")
    script = """
        preserved = struct.pack("i", 1), struct.pack("P", 1), 1
        for name, source in ("Data", read(IMAGE)), ("FromFile", IMAGE.encode()):
            loaded = get(f"cuLibraryLoad{name}", source, 0, 0, 0, *preserved)
            say(plain(get("cuLibraryGetKernel", loaded, b"tile")))
    """
    assert run_as("T4", script).said == [0, 0]


def test_a_library_with_no_image_fails_only_once_it_is_used(run_as, images):
    script = "get('cuLibraryLoadData', read(UNUSED), *[0] * 6); plain(kernel(IMAGE))"
    assert run_as("T4", script, UNUSED=images.fatbin("sm_90")).verdict == "jit"


def test_lone_images(run_as, images):
    script = "say([attempt('cuModuleLoadData', read(path))[0] for path in PATHS])"
    ended = run_as("T4", script, PATHS=[images.cubin(90), images.ptx(80), images.ptx(75)])
    assert (ended.said, ended.status) == ([[209, 218, 0]], "failed")


def test_what_is_no_image_is_the_drivers_to_refuse(run_as):
    script = "say(attempt('cuModuleLoadData', b'text')[0], attempt('cuModuleLoad', b'absent')[0])"
    assert run_as("T4", script).said == [[218, 301]]


def test_machine_code_without_its_ptx_is_built_and_not_failed(run_as, fake_gpu, images):
    ended = run_as("T4", LAUNCH, IMAGE=images.fatbin("sm_75 sm_90 compute_90"))
    assert (ended.verdict, ended.exit_status, fake_gpu.take_launches()) == ("built", 3, [])
    assert "no PTX of the same code path" in ended.reason


def test_ptx_that_is_newer_than_the_driver_is_assembled(
    run_as, fake_gpu, fake_toolkit, by_version, tmp_path
):
    newer = by_version("newer than the fake driver", lambda version: version > (13, 0))
    image = Images(newer, tmp_path, isa="9.1").fatbin("sm_75 compute_75")
    ended = run_as("T4", LAUNCH, IMAGE=image, toolkit=newer)
    assert (ended.verdict, ended.paths) == ("retargeted", ["75"])
    assert fake_gpu.take_launches() == ["tile sass 90"]
    short = run_as("T4", LAUNCH, IMAGE=image, toolkit=fake_toolkit)
    assert short.verdict == "built" and "can't be assembled here" in short.reason


def test_another_toolkits_kernels_prove_nothing_of_the_named_one(run_as, images, by_version):
    other = by_version("a second one", lambda version: version != images.toolkit.version)
    assert run_as("T4", LAUNCH, toolkit=images.toolkit).verdict == "jit"
    ended = run_as("T4", LAUNCH, toolkit=other)
    assert (ended.verdict, ended.ran) == ("unverified", [])
    assert f"built by CUDA {images.toolkit.version}" in ended.reason


def test_a_device_link_is_linked_again_from_the_cells_code_path(run_as, fake_gpu, images):
    script = """
        linked, given = (ctypes.create_string_buffer(read(path)) for path in (IMAGE, INPUT))
        inputs = (ctypes.c_void_p * 2)(ctypes.addressof(given))
        wrapper = struct.pack("2I2P", 0x466243B1, 2, *map(ctypes.addressof, (linked, inputs)))
        plain(get("cuLibraryGetKernel", get("cuLibraryLoadData", wrapper, *[0] * 6), b"tile"))
    """
    linked, given = map(images.fatbin, ("sm_75 sm_90", "sm_75 compute_75 sm_90 compute_90"))
    ended = run_as("T4", script, IMAGE=linked, INPUT=given)
    assert (ended.paths, fake_gpu.take_launches()) == (["75"], ["tile ptx 75"])


def test_what_the_driver_links_keeps_its_code_path(run_as, images, monkeypatch):
    monkeypatch.setenv("FAKE_GPU_LINKED", images.cubin(90, 86))
    script = """
        say(call("cuLinkAddFile_v2", 1, 1, NEWER.encode(), 0, 0, 0))
    """
    assert run_as("86", script, NEWER=images.ptx(90)).said == [218]
    script = """
        text = read(PTX)
        call("cuLinkAddData_v2", 1, 1, text, len(text) + 1, b"name", 0, 0, 0)
        call("cuLinkAddFile_v2", 1, 2, IMAGE.encode(), 0, 0, 0)
        cubin = ctypes.c_void_p()
        call("cuLinkComplete", 1, ctypes.byref(cubin), ctypes.byref(ctypes.c_size_t()))
        plain(get("cuModuleGetFunction", get("cuModuleLoadData", cubin), b"tile"))
    """
    ended = run_as("86", script, PTX=images.ptx(86))
    assert (ended.verdict, ended.paths) == ("retargeted", ["86"])
