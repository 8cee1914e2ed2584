"""Stand-ins that let warptune.autotune run without a GPU.

Triton compiles for an H100, launches run in its interpreter, and the native library is replaced by a server that
records each job and lets its last configuration win.
"""

import ctypes
import hashlib
import json

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.interpreter import InterpretedFunction, _patch_lang
from triton.runtime.jit import JITFunction

from warptune import _native
from warptune._errors import Code


class Driver:
    def get_current_device(self):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", 90, 32)

    def get_benchmarker(self):
        def benchmark(call, quantiles):
            call()
            return [1.0] * len(quantiles)

        return benchmark


class Server:
    """`errors` are what the next jobs end with, and `failed` is how many configurations each job rejects."""

    def __init__(self):
        self.jobs, self.errors, self.stored, self.artifacts, self.shared = [], [], {}, {}, []
        self.failed, self.cancelled, self.freed, self.sharing_errors = 0, 0, 0, []
        self.trials_only = []
        self.time_us = lambda config, job: 1  # None makes a trial fail.

    def variants(self, job=-1):
        return {variant["config"]: variant for variant in self.jobs[job]["definition"]["variants"]}

    def buffers(self, job=-1):
        return {buffer["name"]: buffer for buffer in self.jobs[job]["definition"]["buffers"]}

    def values(self, data, dtype=torch.float32):
        contents = self.shared[data["shared"]["handle"]] if "shared" in data else self.artifacts[data["artifact"]]
        return torch.frombuffer(bytearray(contents), dtype=dtype)

    def _fail(self, code, message):
        self._message = message
        return code

    def warptune_last_error(self):
        return self._message.encode()

    def warptune_client_read_answer(self, client, request, answer):
        custom = json.loads(request)["problem"]["custom"]
        if config := self.stored.get(repr((custom["kernel"], custom["sizes"], custom["revision"]))):
            answer.value = json.dumps({"config": config}).encode()
            return 0
        return self._fail(Code.NOT_FOUND, "no result")

    def warptune_client_put_artifact(self, client, address, size, key):
        contents = ctypes.string_at(address, size)
        key.value = hashlib.sha256(contents).hexdigest().encode()
        self.artifacts[key.value.decode()] = contents
        return 0

    def warptune_share_memory(self, address, size, stream, copy, text):
        if self.sharing_errors:
            return self._fail(self.sharing_errors.pop(0), "cannot share")
        copy.value, text.value = 1, json.dumps({"handle": len(self.shared)}).encode()
        self.shared.append(ctypes.string_at(address, size))
        return 0

    def warptune_shared_free(self, copy):
        self.freed += 1

    def warptune_client_submit(self, client, request, handle, job_id):
        self.jobs.append(json.loads(request)["problems"][0]["custom"])
        self.trials_only.append(json.loads(request)["trials_only"])
        return 0

    def warptune_client_list_results(self, client, request, text):
        text.value = json.dumps({"results": [{"id": len(self.jobs) - 1}]}).encode()
        return 0

    def warptune_client_list_trials(self, client, job, text):
        trials = []
        for config, variant in self.variants(job).items():
            us = "cubin" in variant and self.time_us(config, job)
            timing = {"median_us": us, "low_us": us / 2, "high_us": 2 * us} if us else None
            trials.append({"candidate": {"config": config}, "timing": timing})
        text.value = json.dumps({"trials": trials}).encode()
        return 0

    def warptune_client_propose_configs(self, client, request, text):
        request = json.loads(request)
        untried = [config for config in request["configs"] if config not in request["times_us"]]
        text.value = json.dumps({"configs": untried[:2]}).encode()
        return 0

    def warptune_job_wait(self, job, milliseconds, ended):
        if self.errors:
            error = self.errors.pop(0)
            if isinstance(error, BaseException):
                raise error
            return self._fail(Code.FAILED_PRECONDITION, error)
        ended.value = True
        return 0

    def warptune_job_cancel(self, job):
        self.cancelled += 1
        return 0

    def warptune_job_describe(self, job, text):
        custom = self.jobs[-1]
        variants, hashed = custom["definition"]["variants"], custom["definition"]["variants_hash"]
        revision, winner = hashlib.sha256(hashed.encode()).hexdigest()[:16], variants[-1]["config"]
        self.stored[repr((custom["kernel"], custom["sizes"], revision))] = winner
        timing = {"median_us": 1, "low_us": 1, "high_us": 1}
        own = {"candidate": {"family": "custom", "config": winner}, "timing": timing, "joules": None}
        own["audited_launches"] = 1500
        result = {"problem": str(custom["sizes"]), "name": "", "device": "", "tie": False, "reference": "", "own": own}
        result |= {"limit_us": None, "id": len(self.jobs) - 1}
        result |= {"library": None, "tried": len(variants), "failed": self.failed}
        text.value = json.dumps({"results": [result]}).encode()
        return 0

    def __getattr__(self, name):
        if name not in ("warptune_client_prepare_device", "warptune_job_free"):
            raise AttributeError(name)
        return lambda handle: 0


class Client:
    _handle = None


def _call_in_kernel(function, *args, **named):
    """The interpreter's own way would leave the language patched, and the compiler broken."""
    patches = _patch_lang(function.fn)
    try:
        return InterpretedFunction(function.fn).rewrite()(*args, **named)
    finally:
        patches.restore()


def install(monkeypatch):
    server, client = Server(), Client()
    monkeypatch.setattr(triton.runtime.driver, "_active", Driver())
    monkeypatch.setattr(
        JITFunction, "run", lambda self, *args, **named: InterpretedFunction(self.fn).run(*args, **named)
    )
    monkeypatch.setattr(JITFunction, "__call__", _call_in_kernel)
    monkeypatch.setattr(_native, "library", lambda: server)
    monkeypatch.setattr("warptune._triton.tuner._default_client", lambda: client)
    monkeypatch.setattr("warptune._triton.server._stream_of", lambda contents: 0)
    return server
