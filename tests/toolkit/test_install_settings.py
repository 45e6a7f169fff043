import pytest

from pytest_cudamatrix._base.errors import InputError
from pytest_cudamatrix._toolkit.install.condarc import conda_settings
from pytest_cudamatrix._toolkit.install.download import without_credentials
from pytest_cudamatrix._toolkit.install.libraries import parse_libraries

from . import stubs
from .stubs import write

bare = stubs.bare
BASE = "https://mirror.example/cloud"


@pytest.fixture
def condarc(bare, tmp_path):
    return tmp_path / "home/.condarc"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        f"channel_alias: {BASE}/",
        f"custom_channels:\r\n  conda-forge: {BASE}  # ours\r\n",
        f"channels:\n  - defaults\n  - {BASE}/conda-forge/",
        f"mirrored_channels: {{conda-forge: ['{BASE}/conda-forge']}}",
        f"channel_alias: https://other.example\ncustom_channels: {{conda-forge: '{BASE}'}}",
    ],
)
def test_the_ways_to_name_a_mirror(condarc, text, encoding):
    write(condarc, text.encode(encoding))
    assert conda_settings().channels == [f"{BASE}/conda-forge"]


def test_the_environment_beats_the_file(condarc, tmp_path, monkeypatch):
    write(condarc, "# nothing yet\n")
    assert conda_settings().channels == ["conda-forge"]
    write(condarc, "channel_alias: https://other.example")
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", BASE)
    assert conda_settings().channels == [f"{BASE}/conda-forge"]
    monkeypatch.setenv("CUDAMATRIX_CONDA_CHANNEL", str(tmp_path))
    assert conda_settings().channels == [tmp_path.as_uri()]


def test_certificates(condarc, tmp_path):
    write(condarc, f"ssl_verify: {tmp_path}/ca.pem")
    settings = conda_settings()
    assert (settings.verify, settings.env["SSL_CERT_FILE"]) == (True, f"{tmp_path}/ca.pem")
    for text, verify in (("ssl_verify: false", False), ("ssl_verify:", True)):
        write(condarc, text)
        assert conda_settings().verify is verify


def test_a_damaged_file_is_named_and_not_passed_over(condarc):
    write(condarc, "channels: []\nchannel_alias: a: b\n")
    with pytest.raises(InputError, match=r"\.condarc .* not valid YAML at line 2"):
        conda_settings()


def test_credentials_are_never_shown():
    shown = without_credentials("https://me:secret@mirror.example/t/tk-1/conda-forge")
    assert shown == "https://***@mirror.example/t/***/conda-forge"


def test_library_names():
    assert parse_libraries(["cuBLAS; libcurand", "NVTX3,cublas"]) == ["cublas", "curand", "nvtx"]
    assert parse_libraries(["cusolver"]) == ["cusolver", "cublas", "cusparse", "nvjitlink"]
    with pytest.raises(InputError, match="did you mean cublas"):
        parse_libraries(["cublass"])


def test_several_files_are_merged(condarc):
    write(condarc.parent / ".conda/.condarc", f"custom_channels: {{conda-forge: '{BASE}'}}")
    write(condarc, "custom_channels: {other: 'https://other.example'}")
    assert conda_settings().channels == [f"{BASE}/conda-forge"]
    write(condarc.parent / ".conda/.condarc", f"channels: ['{BASE}/conda-forge']")
    write(condarc, "channels: [defaults]")
    assert conda_settings().channels == [f"{BASE}/conda-forge"]
