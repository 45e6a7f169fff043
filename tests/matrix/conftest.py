from ..standin.conftest import (  # noqa: F401
    fake_files,
    fake_gpu,
    fake_stand_in,
    fake_suite,
    fake_toolkit,
    images,
)
