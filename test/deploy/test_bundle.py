"""The bundle works wherever it is put, and takes only the C and C++ runtimes from the host."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("WARPTUNE_BUILD", ROOT / "build")).resolve()
RUNTIME = re.compile(r"ld-linux.*|lib(c|m|dl|rt|pthread|resolv|util|stdc\+\+|gcc_s)\.so\.\d+")
PROBLEM = "gemm m=16 n=4096 k=4096 dtype=bf16 b=col"


def make_bundle(folder, *flags):
    command = [ROOT / "deploy/bundle.sh", folder, *flags]
    return subprocess.run(command, env=os.environ | {"WARPTUNE_BUILD": str(BUILD)}, capture_output=True, text=True)


def output_of(command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=120, **options).stdout


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    made = tmp_path_factory.mktemp("bundle") / "made"
    outcome = make_bundle(made, "--tests")
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
    return made.rename(made.with_name("moved here"))


@pytest.fixture
def environment(tmp_path):
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(("WARPTUNE_", "PYTHON"))}
    return inherited | {"WARPTUNE_DB": str(tmp_path / "results.db"), "WARPTUNE_CACHE": str(tmp_path / "cache")}


def test_is_under_45_mib(bundle):
    if BUILD.name == "debug":
        pytest.skip("the limit is for optimised builds")
    assert sum(file.stat().st_size for file in bundle.rglob("*") if file.is_file()) < 45 * 2**20


def test_libraries_come_from_the_bundle_under_names_of_their_own(bundle):
    for file in [*(bundle / "bin").iterdir(), bundle / "lib/libwarptune.so"]:
        libraries = re.findall(r"(\S+) => (.*)", output_of(["ldd", file]))
        assert libraries
        for name, place in libraries:
            if not RUNTIME.fullmatch(name):
                assert place.startswith(str(bundle)), f"{file.name} takes {name} from {place}"
                assert re.fullmatch(r"libwarptune\.so|.*-[0-9a-f]{8}\.so.*", name)


def test_program_answers_a_lookup(bundle, environment):
    answer = json.loads(output_of([bundle / "bin/warptune", "best", PROBLEM, "--json"], env=environment))
    assert answer["config"]


def test_python_looks_up_beside_the_hosts_own_libraries(bundle, environment):
    script = f"import ssl, zlib, warptune; print(warptune.Client().lookup({PROBLEM!r}, libraries=False).config)"
    environment["PYTHONPATH"] = str(bundle / "python")
    assert "=" in output_of([sys.executable, "-B", "-c", script], env=environment)


def test_a_copy_of_the_checkout_with_no_build_can_test_a_bundle(bundle, environment, tmp_path):
    """As CONTRIBUTING.md has it. The GPU tests skip without a GPU, so a lookup stands in for them."""
    copy = tmp_path / "checkout"
    shutil.copytree(ROOT / "client/python", copy / "client/python")
    shutil.copy(ROOT / "pyproject.toml", copy)
    (copy / "test_lookup.py").write_text(
        f"import warptune\ndef test(): assert warptune.Client().lookup({PROBLEM!r}, libraries=False).config\n"
    )
    environment["WARPTUNE_LIBRARY"] = str(bundle / "lib/libwarptune.so")
    assert "1 passed" in output_of([sys.executable, "-m", "pytest", "test_lookup.py"], env=environment, cwd=copy)


def test_second_run_removes_what_is_no_longer_wanted_and_keeps_the_rest(tmp_path):
    assert make_bundle(tmp_path, "--tests").returncode == 0
    assert list(tmp_path.glob("bin/gpu*_test"))
    (tmp_path / "notes.txt").touch()
    written = (tmp_path / "bin/warptuned").stat().st_mtime_ns

    assert make_bundle(tmp_path).returncode == 0
    assert not list(tmp_path.glob("bin/gpu*_test"))
    assert (tmp_path / "notes.txt").exists()
    assert (tmp_path / "bin/warptuned").stat().st_mtime_ns == written


def test_refuses_a_folder_that_holds_something_else(tmp_path):
    (tmp_path / "notes.txt").touch()
    outcome = make_bundle(tmp_path)
    assert outcome.returncode == 1
    assert "not a bundle" in outcome.stderr
