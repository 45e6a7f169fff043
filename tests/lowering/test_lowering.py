"""What ptxas makes of lowered PTX. That it computes the same is tested in tests/gpu."""

import pytest

from pytest_cudamatrix._lowering.table import REWRITES

from .forms import EXACT, NEWEST, PRODUCTS, WAITS, Ptxas, module_of


@pytest.fixture
def ptxas(by_version, tmp_path):
    return Ptxas(by_version("from 12.9 on", lambda v: v >= (12, 9)), tmp_path / "out.cubin")


def test_every_form_is_lowered_and_every_rewrite_has_a_form(ptxas):
    names = set()
    for forms, target in ([*EXACT, *PRODUCTS.values()], 75), (WAITS, 80):
        assert not ptxas.errors_of(module_of(forms))
        lowered = ptxas.lower(module_of(forms), target)
        assert (lowered.failure, lowered.lacking) == ("", {})
        assert [form for n, form in enumerate(forms) if f"k{n}" not in lowered.replaced] == []
        names.update(*lowered.replaced.values())
    newest = ptxas.lower(module_of(NEWEST, "sm_100a"), 75)
    assert (len(newest.replaced), newest.lacking) == (len(NEWEST), {})
    assert names.union(*newest.replaced.values()) == {rewrite.name for rewrite in REWRITES}


def test_only_what_the_target_lacks_is_replaced(ptxas):
    module = module_of(["redux.sync.add.u32 d0, a0, -1; add.rn.bf16x2 d1, a0, a1"])
    assert ptxas.lower(module, 75).replaced == {"k0": ("bf16 arithmetic", "redux")}
    assert ptxas.lower(module, 86).replaced == {"k0": ("bf16 arithmetic",)}
    assert ptxas.lower(module, 90).ptx == module


CALLS = """
// .target sm_50 in a comment
.version 8.2
.target sm_90a
.address_size 64
.file 1 "a//b;.cu"
.func (.param .b32 out) fence() { wgmma.fence.sync.aligned; ret; }
.func between() { .param .b32 out; call.uni (out),
    fence, ();
    ret; }
.func sum() { .reg .b32 r; /* ; */ redux.sync.add.u32
    r, r, -1; ret; }
.func pointed_at() { .reg .b32 r; mov.u32 r, %clusterid.x; ret; }
.global .u64 table[1] = {pointed_at};
.entry calls() { .loc 1 2 3
    call between, (); ret; }
.entry sums() { again: call sum, (); ret; }
.entry indirect() { .reg .b64 %rd; ld.global.u64 %rd, [table];
    shape: .callprototype _ (); call %rd, (), shape; ret; }
.entry clustered() .reqnctapercluster 2, 1, 1 { ret; }
.entry plain() { ret; }
"""


def test_what_cannot_be_lowered_costs_only_the_kernels_that_reach_it(ptxas):
    lowered = ptxas.lower(CALLS, 75)
    kernels = ("calls", "sums", "indirect", "clustered", "plain")
    assert {name: lowered.lacking[name] for name in kernels if name in lowered.lacking} == {
        "calls": ("wgmma.fence.sync.aligned",),
        "indirect": ("%clusterid",),
        "clustered": (".reqnctapercluster",),
    }
    assert lowered.replaced == {"sum": ("redux",), "sums": ("redux",)}


@pytest.mark.parametrize(
    "form",
    [
        "min.xorsign.abs.bf16 half, h0, h1",
        "setp.lt.and.bf16 p, h0, h1, q",
        "tanh.approx.bf16 half, h0",
        "cvt.rn.tf32.f32 d0, a0",
    ],
)
def test_a_form_with_another_meaning_is_not_taken_for_a_known_one(ptxas, form):
    lowered = ptxas.lower(module_of([form]), 75)
    assert (lowered.replaced, lowered.lacking) == ({}, {"k0": (form.split()[0],)})


def test_an_error_outside_any_kernel_costs_the_module(ptxas):
    assert "nowhere" in ptxas.lower(module_of([]) + ".global .u64 x = nowhere;", 75).failure
