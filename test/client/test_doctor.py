"""`warptune doctor`, on hosts that a fake driver makes up."""

import subprocess

import pytest
from client_harness import BUILD, WARPTUNE, ask, embedded_servers, run


def findings(*flags, status=0):
    found = {finding["check"]: finding for finding in ask("doctor", *flags, status=status)}
    assert all(finding["remedy"] for finding in found.values() if finding["state"] != "ok")
    return found


def broken(*flags):
    return {check: finding for check, finding in findings(*flags, status=1).items() if finding["state"] == "broken"}


@pytest.fixture
def driver(monkeypatch):
    def install(**answers):
        monkeypatch.setenv("WARPTUNE_CUDA", str(BUILD / "test/fake_driver"))
        for name, value in answers.items():
            monkeypatch.setenv(f"FAKE_{name.upper()}", str(value))

    return install


def test_a_host_with_no_gpu_is_sound_and_is_left_as_it_was(database):
    found = findings()
    assert list(found) == ["driver", "gpu", "compiler", "cublaslt", "cudnn", "nvml", "cache", "database", "server"]
    assert found["gpu"]["state"] == "remark"
    assert found["compiler"]["state"] == "ok"
    assert list(database.parent.iterdir()) == []
    assert embedded_servers(database) == []
    assert f"-> {found['gpu']['remedy']}" in run("doctor").stdout


def test_the_compiler_is_tried_for_the_gpu(driver):
    driver(architecture=86)
    found = findings()
    assert found["gpu"]["detail"] == "0: fake-64sm (NVIDIA Fake), sm_86, 24 GiB"
    assert found["compiler"]["detail"].endswith("compiles for sm_86")


def test_an_old_or_hidden_gpu_is_a_remark(driver):
    driver(architecture=75)
    assert "sm_80" in findings()["gpu"]["remedy"]
    driver(init=100)
    assert "CUDA_VISIBLE_DEVICES is ''" in findings()["gpu"]["remedy"]


def test_a_compiler_that_is_too_new_for_the_driver(driver):
    if "nvrtc 13" not in findings()["compiler"]["detail"]:
        pytest.skip("NVRTC 13 is not installed")
    driver(cuda=12040)
    if "nvrtc 12" in subprocess.run([WARPTUNE, "doctor"], capture_output=True, text=True).stdout:
        pytest.skip("NVRTC 12 is installed too")
    assert "CUDA 12 installation" in broken()["compiler"]["remedy"]


@pytest.mark.parametrize(
    ("answers", "check", "detail"),
    [
        ({"cuda": 11080}, "driver", "for CUDA 11.8"),
        ({"init": 803}, "gpu", "a made-up fault"),
        ({"architecture": 990}, "compiler", "cannot compile for sm_990"),
        ({"crash": 1}, "worker", "after its check of driver"),
    ],
)
def test_a_fault_is_named(driver, answers, check, detail):
    driver(**answers)
    ((name, finding),) = broken().items()
    assert name == check
    assert detail in finding["detail"]


def test_folders_that_cannot_be_made(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("WARPTUNE_CACHE", str(tmp_path / "file/cache"))
    found = broken("--db", tmp_path / "file/results.db")
    assert "WARPTUNE_CACHE" in found["cache"]["remedy"]
    assert "--db" in found["database"]["remedy"]


def test_another_server_needs_no_compiler_or_database_here(serve, driver, dead_address):
    address = serve().address
    driver(architecture=990)
    found = findings("--server", address)
    assert found["compiler"]["state"] == "remark"
    assert "database" not in found
    assert found["server"]["detail"].startswith(f"{address} answers")
    assert list(broken("--server", dead_address)) == ["server"]
