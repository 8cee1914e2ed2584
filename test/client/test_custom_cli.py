"""Custom kernels and `show`, as far as they go without a GPU."""

import json
import shutil

import pytest
from client_harness import PROBLEM, ROOT, ask, refusal, run

import warptune
from warptune._triton.ir import Accesses, accesses_of


@pytest.fixture
def spec(tmp_path):
    for name in ("saxpy.cu", "saxpy.toml"):
        shutil.copy(ROOT / "examples/custom" / name, tmp_path)
    return tmp_path / "saxpy.toml"


def test_a_spec_gives_problems_and_a_space(spec):
    assert run("problems", spec, "n=1,2").stdout == "custom kernel=saxpy n=1\ncustom kernel=saxpy n=2\n"
    assert len(ask("space", spec, "n=5")) == 15
    assert "saxpy.toml: saxpy has no size 'm'" in refusal("tune", spec, "m=5")
    assert "has not been tuned" in refusal("best", spec, "n=5")


def test_show_needs_no_gpu(spec):
    assert "#define BLOCK 256\n" in run("show", spec, "n=5", "--config", "BLOCK=256", "--source").stdout
    assert ".maxntid 512" in run("show", spec, "n=5", "--config", "BLOCK=512", "--ptx").stdout
    (kernel,) = ask("show", spec, "n=5", "--config", "BLOCK=1024")[0]["kernels"]
    assert (kernel["threads"], kernel["blocks_per_sm"], kernel["occupancy"]) == (1024, 2, 1)
    shown = run("show", PROBLEM, "--ptx")
    assert "wgmma.mma_async" in shown.stdout
    assert "registers" in shown.stderr
    assert json.loads(run("show", PROBLEM, "--launch").stdout)["output"] == "d"
    assert "no form 'ttir'" in refusal("show", PROBLEM, "--ttir")


@pytest.mark.parametrize("order", [1, -1])
def test_the_stand_ins_agree_with_cudas_own_headers(spec, order):
    headers = ["cuda.h", "cstdint", "cuda/barrier", "cuda_pipeline.h", "cuda_awbarrier.h", "cooperative_groups.h"]
    source = spec.with_suffix(".cu")
    uses = "static_assert(sizeof(CUtensorMap) == 16 * sizeof(uint64_t) && sizeof(std::intptr_t) == 8);\n"
    source.write_text("".join(f"#include <{name}>\n" for name in headers[::order]) + uses + source.read_text())
    assert ".entry" in run("show", spec, "n=5", "--ptx").stdout


def test_a_compiler_error_names_the_users_file_and_line(spec):
    source = spec.with_suffix(".cu")
    source.write_text(source.read_text().replace("float results", "flaot results"))
    for command in ("show", "tune"):
        assert 'saxpy.cu(4): error: identifier "flaot"' in run(command, spec, "n=5", status=1).stderr


def test_only_the_owner_may_send_code_unless_the_server_allows_it(spec, serve, tmp_path):
    closed = serve()
    for command in ("tune", "bench", "show"):
        assert "--allow-custom" in refusal(command, spec, "n=5", "--server", closed.address, status=1)
    assert "no h" in run("tune", spec, "n=5", status=1).stderr  # The same server, by its private socket.
    with pytest.raises(warptune.Error, match="--allow-custom"):
        warptune.Client(closed.address).tune("custom kernel=saxpy n=6")
    run("show", spec, "n=5", "--server", serve("--allow-custom", "--db", tmp_path / "open.db").address)


def test_pointers_are_followed_through_tritons_loops():
    ttir = """
      tt.func public @k(%a: !tt.ptr<f32>, %b: !tt.ptr<f32>, %c: !tt.ptr<f32>, %d: !tt.ptr<f32>, %n: i32) {
        %last = scf.for %i = %zero to %n step %one iter_args(%p = %a) -> (!tt.ptr<f32>) : i32 {
          %x = tt.load %p : !tt.ptr<f32>
          %q = tt.addptr %c, %i : !tt.ptr<f32>, i32
          tt.store %q, %x : !tt.ptr<f32>
          scf.yield %b : !tt.ptr<f32>
        }
        %old = tt.atomic_rmw fadd, acq_rel, gpu, %d, %x : (!tt.ptr<f32>, f32) -> f32
      }"""
    accesses = accesses_of([(ttir, [*"abcdn"], ())])
    assert (accesses.read, accesses.written) == (set("abd"), set("cd"))
    assert accesses_of([("another dialect", [*"ab"], ())]) == Accesses(read=set("ab"), written=set("ab"), rounding=0.0)
