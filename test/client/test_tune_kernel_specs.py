"""The spec that `tune_kernel` writes, its errors, and Python functions as references. None of it needs a GPU."""

import math
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from client_harness import ask, run

import warptune

numpy = pytest.importorskip("numpy", reason="NumPy is not installed")
tomllib = pytest.importorskip("tomllib", reason="it needs Python 3.11")

SCALE = """
__global__ void scale(float* y, const float* x, float alpha, int n) {
  const int i = blockIdx.x * BLOCK + threadIdx.x;
  if (i < n) y[i] = alpha * x[i];
}"""
X = numpy.linspace(-1, 2, 100, dtype="f4")
NO_GPU = r"there is no \S+ to run on"


class Written(NamedTuple):
    folder: Path
    sizes: list

    @property
    def keys(self):
        return tomllib.loads((self.folder / "spec.toml").read_text())

    @property
    def arguments(self):
        return {each.pop("name"): each for each in self.keys["arguments"]}

    @property
    def accesses(self):
        return {name: each["access"] for name, each in self.arguments.items() if "access" in each}

    @property
    def revision(self):
        return ask("problems", self.folder / "spec.toml", *self.sizes)[0]["custom"]["revision"]

    def values_of(self, name):
        keys = self.arguments[name]
        return numpy.load(self.folder / keys.get("sample", keys.get("data")))


def scaled(x, alpha):
    return alpha * x


def tune(source=SCALE, kernel="scale", *, changed=(), **options):
    arguments = {"y": numpy.zeros_like(X), "x": X, "alpha": 2.5, "n": 100} | dict(changed)
    usual = {"arguments": arguments, "parameters": {"BLOCK": [128]}, "grid": 1, "block": "BLOCK", "reference": scaled}
    return warptune.tune_kernel(source, kernel, **usual | options)


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Gives the spec of a call, which the server has accepted and compiled."""
    submit, written = warptune.Client._tune, []

    def keep(client, line, *rest):
        file, *sizes = line.split()
        written.append(Written(shutil.copytree(file.rpartition("/")[0], tmp_path / f"spec{len(written)}"), sizes))
        return submit(client, line, *rest)

    def write(*arguments, **options):
        with pytest.raises(warptune.FailedPreconditionError, match=NO_GPU):
            tune(*arguments, **options)
        return written[-1]

    monkeypatch.setattr(warptune.Client, "_tune", keep)
    return write


def test_arrays_become_samples_and_integers_sizes(write):
    spec = write(parameters={"BLOCK": numpy.array([128, 64, 128])}, grid="ceil_div(n, BLOCK)", rtol=0.5)
    assert sorted(spec.sizes) == ["n=100", "x_0=100", "y_0=100"]
    assert spec.keys["parameters"] == {"BLOCK": ["128", "64"]}
    assert spec.arguments == {
        "y": {"type": "f32", "shape": ["y_0"], "access": "out", "rtol": 0.5},
        "x": {"type": "f32", "shape": ["x_0"], "sample": "x.npy"},
        "alpha": {"type": "f32", "value": 2.5},
        "n": {"type": "i32", "value": "n"},
    }
    assert (spec.values_of("x") == X).all()


def test_a_view_keeps_its_strides(write):
    x = numpy.arange(240, dtype="f4").reshape(20, 12)[:, :5].T
    spec = write(changed={"x": x}, reference=lambda x: x.flatten())
    assert {"x_0=5", "x_1=20", "x_stride0=1", "x_stride1=12"} <= set(spec.sizes)
    assert spec.arguments["x"]["strides"] == ["x_stride0", "x_stride1"]
    assert (spec.values_of("x") == x).all()


def test_numbers_take_the_kernels_types(write):
    source = """
        #include <cuda_fp16.h>
        template <class T> __global__ void many(T* y, double a, float b, float c, size_t d, int e, bool f, half g,
                                                unsigned long long h, float lowest, short twice) {}"""
    numbers = {"a": 2, "b": numpy.float64(0.5), "c": {"value": "0.25"}, "d": numpy.int32(7), "e": 1e3, "f": True}
    numbers |= {"g": 1.5, "h": 2**64 - 3, "lowest": -math.inf, "twice": {"value": "2 * d"}}
    spec = write(source, "many<float>", arguments={"y": X} | numbers, reference=None)
    assert [(each["type"], each.get("value")) for each in spec.arguments.values()][1:] == [
        *[("f64", 2.0), ("f32", 0.5), ("f32", "0.25"), ("u64", "d"), ("i32", "e"), ("u8", "f"), ("f16", 1.5)],
        *[("u64", "-3"), ("f32", "-2.0**9999"), ("i16", "2 * d")],
    ]
    assert sorted(spec.sizes) == ["d=7", "e=1000", "f=1", "y_0=100"]


def test_a_structs_fields_take_their_own_types(write):
    fields = {"y": X, "rows": 3, "far": 2**40, "gain": 0.5, "tiny": numpy.int8(1), "wide": {"value": 1, "type": "f64"}}
    source = "struct View { float* y; int rows; long far; float gain; char tiny; double wide; };"
    source += "__global__ void scale(View) {}"
    spec = write(source, arguments={"view": {"fields": fields}}, reference={"y": "gain * y"})
    found = spec.arguments["view"]["fields"]
    assert [each["type"] for each in found] == ["f32", "i32", "i64", "f32", "i8", "f64"]
    assert found[0]["access"] == "inout"


def test_a_tensor_map_compiles_with_cudas_header(write):
    source = "#include <cuda.h>\n__global__ void scale(float* y, const __grid_constant__ CUtensorMap x, uint32_t n) {}"
    x = {"data": X, "box": "BLOCK"}
    spec = write(source, arguments={"y": X, "x": x, "n": 100}, reference=lambda x: x)
    assert spec.arguments["x"] == {"type": "f32", "shape": ["x_0"], "box": "BLOCK", "sample": "x.npy"}


def test_the_users_macros_do_not_disturb_the_search_for_types(write):
    source = "#define value 1\n" + SCALE.replace("float*", "T*")
    assert write(source, parameters={"BLOCK": [128], "T": ["float"]}).arguments["n"]["type"] == "i32"


def test_types_are_found_though_the_default_does_not_compile(write):
    spec = write("static_assert(BLOCK > 64);" + SCALE, parameters={"BLOCK": [64, 128]})
    assert spec.arguments["alpha"]["type"] == "f32"


def test_an_integer_with_a_reserved_name_serves_in_every_formula(write):
    arguments = {"y": {"shape": "count"}, "x": X, "alpha": 2.5, "count": 100}
    spec = write(arguments=arguments, grid="ceil_div(count, BLOCK)", reference={"y": "x + count"})
    assert "count_=100" in spec.sizes
    assert spec.keys["grid"] == "ceil_div(count_, BLOCK)"
    assert spec.arguments["y"] == {"type": "f32", "shape": "count_", "access": "out", "reference": "x + count_"}


@pytest.mark.parametrize(
    ("options", "accesses"),
    [
        ({"reference": None}, {"y": "inout", "x": "inout"}),
        ({"reference": None, "outputs": "y"}, {"y": "out"}),
        ({"reference": lambda x: {"y": x, "x": None}}, {"y": "out"}),
        ({"reference": lambda x, y: {"y": x + y}}, {"y": "inout"}),
        ({"reference": lambda **given: {"y": given["x"]}}, {"y": "out"}),
        ({"reference": lambda x: x, "inout": ["y"]}, {"y": "inout"}),
        ({"reference": lambda x: x, "ignore": ["x"]}, {"y": "out", "x": "inout"}),
        ({"reference": {"y": "x + y"}}, {"y": "inout"}),
        ({"reference": {"y": X, "x": None}}, {"y": "out"}),
        ({"reference": {"kernel": "scale", "grid": 1, "block": 128}, "outputs": ["y"]}, {"y": "out"}),
    ],
)
def test_the_outputs_of_a_kernel_that_takes_nothing_as_const(write, options, accesses):
    assert write(SCALE.replace("const float*", "float*"), **options).accesses == accesses


def test_the_revision_follows_the_reference_and_not_the_samples(write):
    def times(factor):
        return lambda x: factor * x

    usual = write(reference=times(2)).revision
    assert write(reference=times(2), changed={"x": X[::-1].copy()}, parameters={"BLOCK": [256]}).revision == usual
    assert write(reference=times(3)).revision != usual
    assert write(reference={"y": X}).revision != write(reference={"y": X}, changed={"x": -X}).revision


def test_a_function_is_asked_about_halved_data_and_other_numbers(write):
    calls = []

    def reference(x, alpha, n):
        calls.append((float(x[-1]), alpha, n))
        x *= alpha
        return x

    write(changed={"n": {"value": 50, "range": [0, 100]}}, reference=reference, outputs=["y"])
    assert calls == [(2, 2.5, 50), (1, 2.5, 50), (1, 1.875, 0), (1, 2.5, 100)]
    assert X[-1] == 2


def test_a_function_gets_arrays_like_those_that_were_passed(write):
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    x, calls = torch.linspace(-1, 1, 100).bfloat16().requires_grad_(), []

    def reference(x, y):
        calls.append((x, y))
        return x

    write("#include <cuda_bf16.h>\n" + SCALE.replace("const float*", "const nv_bfloat16*").replace("x[i]", "1"),
          changed={"x": x}, reference=reference)  # fmt: skip
    assert {(each.dtype, type(y)) for each, y in calls} == {(torch.bfloat16, numpy.ndarray)}
    assert calls[-1][0].equal(x / 2)


def test_an_array_that_is_passed_twice_changes_as_one(write, monkeypatch):
    answer, taken = warptune._reference.answer, []

    def spy(folder, **options):
        answer(folder, **options)
        taken.append((folder / "taken.txt").read_text().split())

    monkeypatch.setattr(warptune._reference, "answer", spy)
    ones = numpy.ones(100, "f4")
    spec = write(changed={"x": ones, "table": {"data": ones, "symbol": True}}, reference=lambda x: x)
    assert taken == [["x", "table"]] * 2
    assert len(set(spec.values_of("x"))) > 90
    assert (spec.values_of("x") == spec.values_of("table")).all()


@pytest.mark.parametrize(("value", "low", "high"), [(0, 0, 1), (-3, -3, 0), (math.nan, 0, 1)])
def test_a_constant_input_gets_random_values(write, value, low, high):
    values = write(changed={"x": numpy.full(100, value, "f4")}).values_of("x")
    assert len(set(values)) > 90
    assert low < values.min() < values.max() < high


def test_constant_data_that_cannot_vary_belongs_to_the_revision(write):
    ones = numpy.ones(100, "f4")
    spec = write(changed={"x": ones}, reference=lambda: 2.5 * ones)
    assert spec.arguments["x"]["data"] == "x.npy"
    assert (spec.values_of("x") == 1).all()


def test_a_function_gets_the_parameters_of_a_layout(write):
    calls = set()

    def reference(x, parts):
        calls.add(parts)
        return x.reshape(parts, -1).sum(1)

    write(changed={"y": {"shape": "parts"}}, parameters={"BLOCK": [128], "parts": [2, 5]}, reference=reference)
    assert calls == {2, 5}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sizes": {"count": 4}}, "call that size count_"),
        ({"reference": lambda x: {"y": x, "x": x}, "outputs": ["y"]}, "gives x, which is no output"),
        ({"reference": lambda x: x * math.nan}, "gives only NaN"),
        ({"reference": {"y": X * math.nan}}, "gives only NaN"),
        ({"reference": {"y": 0.0}}, "its file has the shape"),
        ({"source": "absent.cu"}, "there is no file absent.cu"),
        ({"arguments": [X, X]}, "the arguments must have names"),
        ({"arguments": {"y": X, "x": X}}, "scale takes 4 arguments, and 2 are given"),
        ({"arguments": {"y": X, "alpha": 2.5, "x": X, "n": 1}}, "takes an array where alpha stands"),
        ({"arguments": {"workspace": X, "x": X, "alpha": 2.5, "n": 1}}, "a launch has an option workspace="),
        ({"changed": {"n": X}}, "takes a number where n stands"),
        ({"changed": {"x": [1.0]}}, "x is a list"),
        ({"changed": {"x": X.astype("f8")}}, "x is f64, and the kernel takes f32"),
        ({"changed": {"x": X.astype("c8")}}, "x is complex64"),
        ({"changed": {"x": X[::-1]}}, "a stride of -1 is negative"),
        ({"changed": {"n": 0.5}}, "n is 0.5, and the kernel takes i32"),
        ({"changed": {"n": 2**31}}, "pass a whole number that fits"),
        ({"changed": {"alpha": {"fields": {"n": 1}}}}, "are named n"),
        ({"sizes": {"n": 7}}, "are named n"),
        ({"source": "__global__ void scale(float*, float**, float, int) {}"}, "a table of pointers where x stands"),
        ({"source": "__global__ void scale(struct S*, const float*, float, int) {}", "reference": None,
          "changed": {"y": {"scratch": 4}}}, "name one in outputs="),
        ({"parameters": [128]}, "the parameters must have names"),
        ({"parameters": {"BLOCK": 128}}, r"BLOCK has no list of values; write \[128\]"),
        ({"grid": "ceil_div(m, BLOCK)"}, r"^in 'ceil_div\(m, BLOCK\)': unknown name 'm'"),
        ({"constraints": [lambda: True]}, "a spec cannot hold <function"),
        ({"restrictions": []}, "^unknown key 'restrictions'"),
        ({"outputs": ["z"]}, "outputs names 'z', and the kernel's arrays are y, x"),
        ({"reference": X}, "reference= must be a function"),
        ({"reference": {}}, "the reference gives no output"),
        ({"reference": max}, "call it in a lambda"),
        ({"reference": lambda z: z}, "the reference takes z, and can be given only y, x, alpha, n, y_0, x_0$"),
        ({"reference": lambda x: None}, r"return a dictionary of its outputs, such as dict\(y="),
        ({"reference": lambda x: {"z": x}}, "the reference names 'z'"),
        ({"reference": lambda x: {"x": x}, "outputs": ["y"]}, "the reference gives no y"),
        ({"reference": lambda x: x[:5]}, r"the reference's y: .*\[5\].*\[100\]"),
    ],
)  # fmt: skip
def test_a_faulty_call_is_refused_with_its_cause(options, message):
    with pytest.raises(warptune.InvalidArgumentError, match=message):
        tune(**options)


def test_a_faulty_source_is_refused_in_the_users_terms():
    with pytest.raises(warptune.FailedPreconditionError, match=r'scale\.text\.cu\(4\): error: identifier "beta"'):
        tune(SCALE.replace("alpha *", "beta *"))
    with pytest.raises(warptune.FailedPreconditionError, match=r"^shift names no single __global__ function"):
        tune(kernel="shift")


def test_a_references_own_exception_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        tune(reference=lambda n: n // 0, outputs=["y"])


@pytest.fixture
def spec_with(tmp_path, monkeypatch):
    monkeypatch.setenv("WARPTUNE_PYTHON", sys.executable)
    (tmp_path / "scale.cu").write_text(SCALE)
    (tmp_path / "neighbour.py").write_text(f"LOG = {str(tmp_path / 'calls.txt')!r}")
    (tmp_path / "check.py").write_text(
        "from neighbour import LOG\n"
        "def right(x, alpha, n):\n"
        "    with open(LOG, 'a') as log:\n"
        "        print(x.dtype, len(x), n, alpha, file=log)\n"
        "    return alpha * x\n"
        "def faulty(x):\n"
        "    return x.absent\n"
    )

    def spec_with(function):
        (tmp_path / "scale.toml").write_text(f"""
            source = "scale.cu"
            kernel = "scale"
            sizes = ["n"]
            grid = "ceil_div(n, BLOCK)"
            block = "BLOCK"
            parameters = {{ BLOCK = [128] }}
            reference = "check.py:{function}"
            arguments = [
              {{ name = "y", type = "f32", shape = "n", access = "out" }},
              {{ name = "x", type = "f32", shape = "n" }},
              {{ name = "alpha", type = "f32", value = 2.0 }},
              {{ name = "n", type = "i32", value = "n" }},
            ]""")
        return tmp_path / "scale.toml"

    return spec_with


def test_a_specs_function_serves_every_size_in_either_client(spec_with, tmp_path):
    assert "to run on" in run("tune", spec_with("right"), "n=5", status=1).stderr
    with pytest.raises(warptune.FailedPreconditionError, match=NO_GPU):
        warptune.Client().tune(f"{spec_with('right')} n=9").wait()
    calls = (tmp_path / "calls.txt").read_text().splitlines()
    assert calls == [f"float32 {n} {n} {alpha}" for n in (5, 9) for alpha in (2.0, 2.0, 1.5)]


def test_a_specs_faulty_function_is_reported_with_its_own_line(spec_with):
    message = run("tune", spec_with("faulty"), "n=5", status=2).stderr
    assert 'check.py", line 7, in faulty' in message
    assert "_reference.py" not in message
    assert "has no function 'absent'" in run("tune", spec_with("absent"), "n=5", status=2).stderr


def test_a_text_includes_the_file_that_is_named_after_its_kernel(write, tmp_path, monkeypatch):
    (tmp_path / "scale.cu").write_text(SCALE)
    monkeypatch.chdir(tmp_path)
    assert write('#include "scale.cu"').accesses == {"y": "out"}


def test_a_reserved_name_stays_as_it_is_in_quotes(write):
    arguments = {"y": X.copy(), "x": X, "alpha": 2.5, "count": 100}
    written = write(arguments=arguments, defines={"WORD": "'count'", "TWICE": "2 * count"})
    assert written.keys["defines"] == {"WORD": "'count'", "TWICE": "2 * count_"}


def test_the_revision_follows_a_class_that_the_reference_uses(write):
    class Base:
        factor = 3

    class Settings(Base):
        pass

    settings = Settings()
    for reference in lambda x: Settings.factor * x, lambda x: settings.factor * x:
        before = write(reference=reference).revision
        assert write(reference=reference).revision == before
        Base.factor += 1
        assert write(reference=reference).revision != before
