"""Each rewrite against the instruction that it replaces, on a GPU that has them all."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from ..lowering.forms import BLOCK, EXACT, NEWEST, PRODUCTS, WAITS, Ptxas, module_of

THREADS = 1 << 18
SEEDS = st.integers(0, 2**32)
# The high halves of f32's edges, which are bf16's; and those of f16 and fp8.
EDGES = [0, 1, 0x7F, 0x80, 0x3F80, 0x7F7F, 0x7F80, 0x7F81, 0x7FC0, 0x7FFF, 0x43E0, 0x4760, 0x477F]
EDGES += [0x3FF, 0x400, 0x3C00, 0x7BFF, 0x7C00, 0x7C01, 0x7E00, 0x1000, 0x3A80, 0x3700, 0x3300]
EDGES = np.array([*EDGES, *(edge | 0x8000 for edge in EDGES)], np.uint16)


@pytest.fixture(scope="module")
def both(gpu, toolkits, tmp_path_factory):
    """Gives a function that runs the nth form as it is and lowered."""
    cupy = pytest.importorskip("cupy")
    fitting = [t for t in toolkits if t.version >= (12, 4) and t.version.major <= gpu.driver.major]
    if gpu.arch != "90" or not fitting:
        pytest.skip("it takes an sm_90 GPU, and CUDA 12.4 or later")

    def prepare(forms, target):
        folder = tmp_path_factory.mktemp("forms")
        real, lowered = (Ptxas(fitting[-1], folder / name) for name in ("a.cubin", "b.cubin"))
        assert not real.errors_of(module_of(forms))
        assert len(lowered.lower(module_of(forms), target).replaced) == len(forms)
        modules = [cupy.RawModule(path=str(each.output)) for each in (real, lowered)]

        def run(number, inputs):
            outputs = [cupy.zeros((len(inputs), 4), np.uint32) for _ in modules]
            for module, output in zip(modules, outputs, strict=True):
                kernel = module.get_function(f"k{number}")
                kernel((len(inputs) // BLOCK,), (BLOCK,), (cupy.asarray(inputs), output))
            return [output.get() for output in outputs]

        return run

    return prepare


def words(seed):
    """Every 16-bit value, random bits, edges, ties, and numbers that are close to each other."""
    random = np.random.default_rng(seed)
    halves = random.integers(0, 1 << 16, (THREADS, 32), np.uint16)
    quarter = THREADS // 4
    halves[:quarter, 0] = halves[:quarter, 1] = np.arange(quarter)
    edgy, close = halves[quarter : 2 * quarter], halves[2 * quarter : 3 * quarter]
    edgy[:] = np.where(random.random(edgy.shape) < 0.8, random.choice(EDGES, edgy.shape), edgy)
    close[:, :6] = (close[:, :6] & 0x83FF) | 0x3C00
    ties = halves[3 * quarter :]
    ties[:, 0] = random.choice([0, 0x8000, 0x1000, 0x7FFF, 0x8001], quarter)
    ties[::2, 2] = 0
    return halves.view(np.uint32)


def with_one_nan(results, form):
    """PTX leaves open which NaN a conversion from or to f64 gives."""
    is_wide = ".f64.bf16" in form
    values = results.view("f8")[:, 0] if is_wide else (results[:, 0] << 16).view("f4")
    return np.where(np.isnan(values)[:, None], np.uint32(0xFFFFFFFF), results)


@pytest.mark.parametrize(("forms", "target"), [(EXACT, 75), (WAITS, 80)], ids=["sm_75", "sm_80"])
def test_lowered_instructions_give_the_same_bits(both, forms, target):
    import cupy

    run = both(forms, target)

    @settings(max_examples=3, deadline=None, derandomize=True, phases=[Phase.generate])
    @given(SEEDS)
    def check(seed):
        inputs, wrong = words(seed), []
        on_device = cupy.asarray(inputs)
        for number, form in enumerate(forms):
            real, lowered = run(number, on_device)
            if ".f64" in form:
                real, lowered = (with_one_nan(each, form) for each in (real, lowered))
            rows = np.flatnonzero((real != lowered).any(1)) if (real != lowered).any() else ()
            wrong += [f"{form}: {len(rows)} differ"] * bool(len(rows))
            for row in rows[:: len(rows) // 5 + 1]:
                shown = (inputs[row, :3], real[row, :2], lowered[row, :2])
                wrong.append(" | ".join(" ".join(f"{w:08x}" for w in each) for each in shown))
        assert not wrong, "\n".join(wrong)

    check()


def test_what_only_newer_gpus_have_gives_what_numpy_does(gpu, by_version, tmp_path):
    cupy = pytest.importorskip("cupy")
    toolkit = by_version("from 12.9 to the driver's", lambda v: (12, 9) <= v <= gpu.driver)
    if gpu.arch != "90":
        pytest.skip("it takes an sm_90 GPU")
    ptxas = Ptxas(toolkit, tmp_path / "a.cubin")
    assert len(ptxas.lower(module_of(NEWEST, "sm_100a"), 90).replaced) == len(NEWEST)
    # With so few bits each, their sums and products are exact.
    values = np.random.default_rng(0).integers(-999, 999, (BLOCK, 16)).astype("f4") / 8
    values[40, 0], module = np.nan, cupy.RawModule(path=str(ptxas.output))
    for number, (form, compute) in enumerate(NEWEST.items()):
        output, right = cupy.zeros((BLOCK, 4), "f4"), compute(values)
        module.get_function(f"k{number}")((1,), (BLOCK,), (cupy.asarray(values), output))
        np.testing.assert_array_equal(output.get()[:, : right.shape[1]], right, form)


def packed(values, kind):
    """Words that hold as many of these values as fit."""
    if kind in ("f32", "tf32"):
        return values[..., 0].copy().view(np.uint32)
    halves = values.astype("f2").view("u2") if kind == "f16" else values.view("u4") >> 16
    return halves.astype("u2").view("u4")[..., 0]


def test_lowered_products_are_within_their_rounding(both):
    run = both(list(PRODUCTS.values()), 75)

    @settings(max_examples=10, deadline=None, derandomize=True)
    @given(SEEDS, st.booleans())
    def check(seed, is_whole):
        values = np.random.default_rng(seed).uniform(-4, 4, (4096, 16, 2)).astype("f4")
        values = values.round() if is_whole else values
        for number, (kind, k, total) in enumerate(PRODUCTS):
            inputs = np.hstack([packed(values[:, :8], kind), packed(values[:, 8:], total)])
            dtype = "f4" if total == "f32" else "f2"
            real, lowered = (each.view(dtype).astype("f8") for each in run(number, inputs))
            # No sum exceeds 16k + 4, and sums of small whole numbers are exact.
            steps = k + 1 if total == "f32" else 1
            rounding = 0 if is_whole else steps * (16 * k + 4) * np.finfo(dtype).eps
            assert real.any() and np.abs(real - lowered).max() <= rounding, (kind, k, total)

    check()
