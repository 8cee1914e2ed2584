"""A job races its client's cuDNN. The driver is a fake, so each job fails once its worker has loaded that copy."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from client_harness import BUILD, LIMIT_SECONDS, ROOT, WARPTUNE, ask, run

CONV = "conv n=1 c=64 k=64 size=8x8 filter=3x3 pad=1 dtype=f16"
TUNE = (WARPTUNE, "tune", CONV, "--trials", "1")


@pytest.fixture(autouse=True)
def _fake_gpu(tmp_path, monkeypatch):
    monkeypatch.setenv("WARPTUNE_CUDA", str(BUILD / "test/fake_driver"))
    monkeypatch.setenv("FAKE_LOADS", str(tmp_path / "loads"))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(install(tmp_path / "system", 90100).parent))


def install(folder, version):
    folder.mkdir(parents=True)
    (folder / "version").write_text(str(version))
    for name in ("libcudnn_graph.so.9", "libcudnn.so.9"):
        shutil.copy(BUILD / "test/fake_cudnn/libcudnn.so.9", folder / name)
    return folder / "libcudnn.so.9"


def install_pytorch(prefix, version):
    """Returns its cuDNN, and the PATH of a shell in which it is active."""
    packages = prefix / "lib/python3.11/site-packages"
    (packages / "torch/lib").mkdir(parents=True)
    (prefix / "bin").mkdir()
    (prefix / "bin/python3").symlink_to(sys.executable)
    return install(packages / "nvidia/cudnn/lib", version), {"PATH": f"{prefix / 'bin'}:{os.environ['PATH']}"}


def run_with(variables, *command):
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=LIMIT_SECONDS)


def raced(tmp_path):
    loads = [line.split(" ", 1) for line in (tmp_path / "loads").read_text().splitlines()]
    return sorted({file for role, file in loads if role == "bench"})


def test_pytorchs_copy_comes_before_the_systems(tmp_path):
    _, shell = install_pytorch(tmp_path / "venv", 90200)
    findings = map(json.loads, run_with(shell, WARPTUNE, "doctor", "--json").stdout.splitlines())
    assert next(each["detail"] for each in findings if each["check"] == "cudnn") == "9.2.0"


def test_an_embedded_server_races_a_copy_that_it_would_not_find(tmp_path):
    run("import", "-")
    cudnn, shell = install_pytorch(tmp_path / "venv", 90200)
    assert "cuDNN" not in run_with(shell, *TUNE).stderr
    assert raced(tmp_path) == [str(cudnn)]


def test_a_python_client_names_the_copy_that_it_has_loaded(tmp_path):
    cudnn = install(tmp_path / "any folder", 90300)
    script = f"import ctypes, warptune; ctypes.CDLL('{cudnn}'); warptune.Client().tune('{CONV}', trials=1).wait()"
    run_with({}, sys.executable, "-c", script)
    assert raced(tmp_path) == [str(cudnn)]


def test_a_python_client_finds_its_pytorch_before_it_is_imported(tmp_path):
    cudnn, _ = install_pytorch(tmp_path / "venv", 90200)
    script = f"import warptune; warptune.Client().tune('{CONV}', trials=1).wait()"
    run_with({}, tmp_path / "venv/bin/python3", "-c", script)
    assert raced(tmp_path) == [str(cudnn)]


def test_a_remote_server_takes_its_own_copy_or_says_that_it_has_none(tmp_path, serve, monkeypatch):
    own = install(tmp_path / "wheels/nvidia/cudnn/lib", 90200)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "wheels"))
    remote = {"WARPTUNE_SERVER": serve("--http", "off").address, "PYTHONPATH": str(ROOT / "client/python")}
    assert "cuDNN" not in run_with(remote | install_pytorch(tmp_path / "same", 90200)[1], *TUNE).stderr
    assert raced(tmp_path) == [str(own)]

    _, shell = install_pytorch(tmp_path / "other", 90300)
    assert "client has cuDNN 9.3.0 and the server has only 9.1.0" in run_with(remote | shell, *TUNE).stderr
    script = f"import warptune; warptune.Client().tune('{CONV}', trials=1).wait()"
    assert "RuntimeWarning: The client has" in run_with(remote, tmp_path / "other/bin/python3", "-c", script).stderr
    assert raced(tmp_path) == [str(own)]


@pytest.mark.parametrize(("version", "is_due"), [(90200, False), (90100, True)])
def test_tuning_the_stale_takes_results_of_another_version(tmp_path, monkeypatch, version, is_due):
    monkeypatch.delenv("WARPTUNE_CUDA")
    row = {"problem": CONV, "device": "h200", "family": "cudnn", "config": "engine=0,workspace=0", "time_us": 9}
    ask("import", "-", stdin=json.dumps(row | {"revision": version, "timing_method": "interleaved"}))
    _, shell = install_pytorch(tmp_path / "venv", 90200)
    done = run_with(shell, WARPTUNE, "tune", "--stale", "--device", "h200", "--detach")
    assert ("no stale result" not in done.stderr) == is_due
