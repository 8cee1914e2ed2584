"""`show --export`, as far as it needs no GPU."""

import subprocess

import pytest
from client_harness import PROBLEM, ROOT, refusal, run
from exporting import build, export, needs_nvcc

MAIN = """
#include "tuned_up.h"
#include "tuned_conv.h"

int main(void) {
  void *a = 0, *b = 0, *bias = 0, *d = 0;
  return tuned_up(0, a, b, bias, d, 0) != cudaErrorInvalidValue || tuned_conv_destroy(0) != cudaSuccess;
}
"""


@needs_nvcc
def test_two_exports_link_into_one_c_program(tmp_path):
    headers = [
        export(f'{PROBLEM} epilogue="gelu(acc + bias[j])" name=up', tmp_path, "--device", "h200"),
        export("conv n=8 c=64 k=64 size=56x56 filter=3x3 pad=1 dtype=f16", tmp_path, "--device", "h200"),
    ]
    (tmp_path / "main.c").write_text(MAIN)
    subprocess.run(["nvcc", "main.c", *map(build, headers), "-o", "main"], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "main"], check=True)


def test_an_export_replaces_only_its_own_problems_files(tmp_path):
    first = export("gemm m=64 n=64 k=64 dtype=f16", tmp_path, "--device", "h200").read_text()
    assert "add name=" in refusal("show", "gemm m=64 n=64 k=640 dtype=f16", "--export", tmp_path, "--device", "h200")
    assert (tmp_path / "tuned_gemm.h").read_text() == first
    assert export("gemm m=64 n=64 k=64 dtype=f16", tmp_path, "--device", "a100").read_text() != first


@needs_nvcc
@pytest.mark.parametrize(
    ("problem", "device"),
    [
        ('gemm m=16 n=1024 k=16384 dtype=f16 b=col epilogue="alpha * acc"', "h200"),
        ('gemm m=8192 n=768 k=3072 dtype=bf16 b=col epilogue="acc + bias[j] + skip"', "h200"),
        ("gemm m=16 n=8192 k=8192 packed=u4 dtype=bf16", "h200"),
        ("gemm m=4096 n=8192 k=8192 packed=u4 dtype=bf16", "a100"),
        ("gemm m=256 k=4096 hidden=64 n=4096 dtype=bf16 b=col b2=col", "a100"),
        ("contract spec=cik,cjk->ijc extents=c:128,i:384,j:384,k:384 dtype=bf16", "h200"),
        ('elementwise shape=8192x3072 dtype=bf16 expr="gelu(x + bias[j])"', "a100"),
    ],
)
def test_each_kind_of_kernel_builds(problem, device, tmp_path):
    build(export(problem, tmp_path, "--device", device))


def test_an_unchecked_kernel_says_so(tmp_path):
    done = run("show", PROBLEM, "--export", tmp_path)
    assert "NOT been checked" in done.stderr
    assert "NOT been checked" in (tmp_path / "tuned_gemm.h").read_text()


def test_a_name_stays_in_the_folder_and_becomes_an_identifier(tmp_path):
    assert export(f"{PROBLEM} name=layers.0/up-proj", tmp_path / "new") == tmp_path / "new/tuned_layers_0_up_proj.h"


def test_what_cannot_be_exported_is_refused(tmp_path):
    assert "empty" in refusal("show", "gemm m=0 n=8 k=8 dtype=f16", "--export", tmp_path / "out")
    assert "built-in" in refusal("show", ROOT / "examples/custom/saxpy.toml", "n=5", "--export", tmp_path / "out")
    assert "no folder" in refusal("show", PROBLEM, "--export", "")
    assert not (tmp_path / "out").exists()
    (tmp_path / "file").touch()
    assert "cannot make the folder" in refusal("show", PROBLEM, "--export", tmp_path / "file/out")
