"""Users' own kernels on a real GPU: CUDA, T1 files, CuTe and CUTLASS."""

import json
import os
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

import warptune

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
numpy = pytest.importorskip("numpy", reason="NumPy is not installed")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples/custom"
WARPTUNE = shutil.which("warptune") or str(ROOT / "build/bin/warptune")

SIX = """
__device__ unsigned long long now() {
  unsigned long long ns;
  asm volatile("mov.u64 %0, %globaltimer;" : "=l"(ns));
  return ns;
}
__global__ void twice(float* y, const float* x, int n) {
#if MODE == 0
  this does not compile;
#endif
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (MODE == 1) __trap();
  for (const auto start = now(); MODE == 2 && i == 0 && now() - start < 6000000000;) {}
  if (i < (MODE == 3 ? n / 2 : MODE == 4 ? n + 1 : n)) y[i] = i < n ? 2 * x[i] : 0;
}
__global__ void plainly(float* y, const float* x, int n) {
  for (int i = threadIdx.x; i < n; i += blockDim.x) y[i] = x[i] + x[i];
}
"""


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WARPTUNE_DB", str(tmp_path / "results.db"))
    monkeypatch.delenv("WARPTUNE_SERVER", raising=False)


def run(*arguments, wrapper=()):
    done = subprocess.run([*wrapper, WARPTUNE, *map(str, arguments)], capture_output=True, text=True, timeout=300)
    print(done.stdout[-3000:], done.stderr)
    return done


def ask(*arguments):
    done = run(*arguments, "--json")
    assert done.returncode == 0
    return [json.loads(line) for line in done.stdout.splitlines()]


def failures(*problem):
    return {trial["candidate"]["config"]: trial["failure"] for trial in ask("results", *problem, "--trials")}


def write_twice(modes, output=', reference = "2 * x"', data="", count="i32", more=""):
    Path("twice.cu").write_text(SIX)
    Path("twice.toml").write_text(f"""
        source = "twice.cu"
        kernel = "twice"
        sizes = {{ n = 100000 }}
        grid = "n // 256 + 1"
        block = 256
        timeout = 3
        parameters = {{ MODE = {modes} }}
        arguments = [
          {{ name = "y", type = "f32", shape = "n", access = "out"{output} }},
          {{ name = "x", type = "f32", shape = "n"{data} }},
          {{ name = "n", type = "{count}", value = "n" }},
        ]
        {more}""")


@pytest.mark.parametrize(
    ("modes", "output"),
    [([0, 1, 2, 3, 4, 5], ', reference = "2 * x"'), ([3, 4, 1, 5, 2, 0], ""), ([5, 2, 1, 0, 4, 3], "")],
    ids=["expression", "wrong_first", "right_first"],
)
def test_five_bad_configurations_fail_for_their_reasons_and_lookups_go_on(modes, output):
    write_twice(modes, output)
    client, ended, answers = warptune.Client(), threading.Event(), []

    def look_up():
        while not ended.wait(0.2):
            answers.append(run("best", "gemm m=16 n=256 k=256 dtype=f16").returncode)

    reader = threading.Thread(target=look_up)
    reader.start()
    try:
        (result,) = client.tune("twice.toml", strategy="exhaustive").wait()
    finally:
        ended.set()
        reader.join()
    assert set(answers) == {0}
    assert (result.own.config, result.tried, result.failed) == ("MODE=5", 6, 5)
    assert result.reference == ("expression" if output else "majority")
    found = failures("twice.toml")
    assert [found[f"MODE={mode}"]["kind"] for mode in range(5)] == ["compile", "crash", "timeout", "wrong", "wrong"]
    assert "twice.cu(9)" in found["MODE=0"]["reason"]
    assert "left 50000 of the 100000 elements of y unwritten, from y[50000]" in found["MODE=3"]["reason"]
    assert "outside the elements of y" in found["MODE=4"]["reason"]
    x = torch.randn(100000, device="cuda")
    client.lookup("twice.toml")(x=x, y=(y := torch.empty_like(x)))
    assert y.equal(2 * x)


def test_another_kernel_as_the_reference():
    write_twice([3, 5], "", more='reference = { kernel = "plainly", grid = 1, block = 256 }')
    (result,) = ask("tune", "twice.toml")
    assert (result["config"], result["failed"], result["reference"]) == ("MODE=5", 1, "kernel")


def test_npy_files_as_the_reference_and_their_tolerance():
    x = numpy.linspace(1, 2, 100000)
    numpy.save("x.npy", x)
    numpy.save("y.npy", 2.002 * x)
    write_twice([5], ', reference = "y.npy"', ', data = "x.npy"')
    assert "100000 of 100000 elements are wrong. The worst, y[" in run("tune", "twice.toml").stderr
    write_twice([5], ', reference = "y.npy", rtol = 2e-3', ', data = "x.npy"')
    assert ask("tune", "twice.toml")[0]["reference"] == "data"
    assert "its file has the shape [100000]" in run("tune", "twice.toml", "n=5").stderr


def test_arguments_that_the_kernel_does_not_take():
    write_twice([5], count="i64")
    assert "parameters have 8, 8, 4 bytes, and the spec's arguments 8, 8, 8" in run("tune", "twice.toml").stderr


def test_a_symbol_is_each_launchs_own_and_an_output_overlaps_nothing():
    Path("late.cu").write_text("""
        __constant__ float factor[4];
        __global__ void late(float* y, const float* x) {
          for (const auto start = clock64(); clock64() - start < 2000000;) {}
          y[threadIdx.x] = x[threadIdx.x] * factor[(clock64() < 0) + threadIdx.x % 4];
        }""")
    Path("late.toml").write_text("""
        source = "late.cu"
        kernel = "late"
        grid = 1
        block = 32
        arguments = [
          { name = "y", type = "f32", shape = 32, access = "out" },
          { name = "x", type = "f32", shape = 32 },
          { name = "factor", type = "f32", shape = 4, symbol = true },
        ]""")
    ask("tune", "late.toml")
    launch, streams = warptune.Client().lookup("late.toml"), [torch.cuda.Stream() for _ in range(4)]
    x, factors = torch.ones(32, device="cuda"), torch.arange(4.0, device="cuda")[:, None].repeat(1, 4)
    for _ in range(3):
        y = torch.empty(4, 32, device="cuda")
        for n, stream in enumerate(streams):
            launch(x=x, y=y[n], factor=factors[n], stream=stream)
        torch.cuda.synchronize()
        assert y.equal(factors.repeat(1, 8))
    with pytest.raises(warptune.InvalidArgumentError, match="x overlaps the output y"):
        launch(x=y.view(-1)[4:36], y=y[0], factor=factors[0])


def copy_saxpy():
    for name in ("saxpy.cu", "saxpy.toml"):
        shutil.copy(EXAMPLES / name, name)


def test_the_saxpy_example_through_an_edit():
    copy_saxpy()
    problem = "saxpy.toml", "n=4000003"
    assert ask("tune", *problem, "--trials", 5)[0]["tried"] == 5
    assert [ask("tune", *problem)[0]["tried"] for _ in range(2)] == [11, 0]
    assert list(failures(*problem).values()) == [None] * 15
    x, y = torch.randn(2, 4000004, device="cuda")[:, :-1]
    wanted = y + 3 * x
    warptune.Client().lookup("custom kernel=saxpy n=4000003")(x=x, y=y, alpha=3.0)
    torch.testing.assert_close(y, wanted)
    assert ask("best", "saxpy.toml", "n=77")[0]["source"] == "nearest"

    source = Path("saxpy.cu")
    source.write_text(source.read_text().replace("  float results", "  __nanosleep(20000);\n  float results"))
    assert "has not been tuned at revision" in run("best", *problem).stderr
    against = ask("bench", *problem, "--against", "last")[0]["against"]
    assert against["low"] <= against["speedup"] <= against["high"] < 0.9
    assert "slower" in run("bench", *problem, "--against", "last").stdout


def test_energy_as_the_objective():
    copy_saxpy()
    (result,) = ask("tune", "saxpy.toml", "n=30000000", "--trials", 3, "--objective", "energy")
    assert 50 < result["own"]["joules"] / (result["time_us"] * 1e-6) < 2500  # Watts, with the copies that restore y.
    (result,) = ask("tune", "gemm m=2048 n=2048 k=2048 dtype=bf16 b=col", "--trials", 3, "--objective", "energy")
    assert 200 < result["own"]["joules"] / (result["own"]["timing"]["median_us"] * 1e-6) < 1000
    assert result["library"]["joules"] > 0


def test_a_profiler_sees_one_launch_with_its_lines():
    copy_saxpy()
    assert "Launched" in run("bench", "gemm m=64 n=64 k=64 dtype=f16", "--profile").stdout
    assert "Launched" in run("bench", "saxpy.toml", "n=1000", "--profile").stdout
    if not shutil.which("ncu"):
        pytest.skip("ncu is not installed")
    ncu = "ncu --target-processes application-only --clock-control none"
    ncu += " --section SourceCounters --page source --print-source cuda,sass"
    output = run("bench", "saxpy.toml", "n=1000", "--profile", wrapper=ncu.split()).stdout
    if "Failed to initialize the profiler" in output or "ERR_NVGPUCTRPERM" in output:
        pytest.skip("this GPU refuses ncu")
    assert output.count('Profiling "saxpy') == 1
    assert "alpha *" in output


def test_a_t1_file_with_a_constant_and_its_t4_results():
    Path("scale.cu").write_text("""
        #include <stdint.h>
        __constant__ float factors[4];
        template <int kBlock> __global__ void scale(float* y, const float* x, const float*, int32_t n) {
          const int i = blockIdx.x * kBlock + threadIdx.x;
          if (i < n) y[i] += factors[i % 4] * x[i] + (block_size_x == 64 ? 0.001f : 0);
        }""")

    def vector(name, size, source, **more):
        return {
            "Name": name,
            "Type": "float",
            "Size": size,
            "FillType": "Generator",
            "DataSource": source,
            "AccessType": "ReadOnly",
        } | more

    arguments = [
        vector("y", 1000, "1", AccessType="WriteOnly"),
        vector("x", "ProblemSize[0]", "i"),
        vector("factors", 4, "i", MemType="Constant"),
        {"Name": "n", "Type": "int32", "MemoryType": "Scalar", "FillValue": 1000},
    ]
    reference = vector(
        "wanted", 0, "1 + i % 4 * i", TargetName="y", ValidationMethod="AbsoluteDifference", ValidationThreshold=0.1
    )
    job = {
        "KernelName": "scale<block_size_x>",
        "KernelFile": "scale.cu",
        "ProblemSize": [1000],
        "Arguments": arguments,
        "ReferenceArguments": [reference],
    }
    space = {"TuningParameters": [{"Name": "block_size_x", "Values": "[2**i for i in range(5, 8)]"}]}
    Path("scale.json").write_text(json.dumps({"ConfigurationSpace": space, "KernelSpecification": job}))
    ask("tune", "scale.json", "--t4", "out.json")
    records = json.loads(Path("out.json").read_text())["results"]
    assert {each["configuration"]["block_size_x"]: each["invalidity"] for each in records} == {
        32: "correct",
        64: "correctness",
        128: "correct",
    }


def tune_with_cutlass(spec, *flags):
    if "CUTLASS is not installed" in run("problems", EXAMPLES / spec).stderr:
        pytest.skip("CUTLASS is not installed")
    assert run("tune", EXAMPLES / spec, *flags).returncode == 0
    (result,) = ask("results", EXAMPLES / spec)
    assert (result["failed"], result["reference"]) == (0, "problem")
    return result


def test_the_cutlass_example(monkeypatch):
    assert tune_with_cutlass("cutlass_gemm.toml")["rivals"][0]["candidate"]["family"] == "hopper_gemm"
    monkeypatch.delenv("WARPTUNE_ALLOW_PLUGINS", raising=False)
    with pytest.raises(warptune.FailedPreconditionError, match="allow plugins"):
        warptune.Client().lookup(os.fspath(EXAMPLES / "cutlass_gemm.toml"))
    launch = warptune.Client(allow_plugins=True).lookup(os.fspath(EXAMPLES / "cutlass_gemm.toml"))
    a, w, d = torch.randint(-1, 2, (3, 4096, 4096), device="cuda").bfloat16()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        launch(a=a, b=w.T, d=d)
    graph.replay()
    assert d.equal((a.float() @ w.T.float()).tril().bfloat16())


def test_the_cute_example():
    assert tune_with_cutlass("cute_conv.toml", "--trials", 4)["rivals"]
    x, w = (
        torch.randint(-2, 3, (8, 58, 58, 64), device="cuda").float(),
        torch.randint(-2, 3, (128, 3, 3, 64), device="cuda").float(),
    )
    warptune.Client().lookup("custom kernel=cute_conv")(x=x, w=w, y=(y := x.new_empty(8, 56, 56, 128)))
    wanted = torch.nn.functional.conv2d(x.movedim(-1, 1).double(), w.movedim(-1, 1).double())
    torch.testing.assert_close(y, wanted.movedim(1, -1).float())
