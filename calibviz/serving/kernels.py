"""Each visitor's kernel: how it is started, and when it is reclaimed."""

import sys
import time
from contextlib import suppress
from typing import Any

import psutil
from jupyter_client.kernelspec import KernelSpec, KernelSpecManager
from jupyter_server.services.kernels.kernelmanager import AsyncMappingKernelManager

# Our matrices are small: more threads only make visitors compete.
ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"
)
LAUNCHER = "calibviz.serving.launcher"
SECONDS_TO_ARRIVE = 300  # for a new kernel to start and its tab to connect, when a whole class comes at once


class OwnPython(KernelSpecManager):
    """Offers this environment's interpreter alone, whatever other kernels are installed."""

    def __init__(self, **traits: Any) -> None:
        super().__init__(kernel_dirs=[], **traits)

    def get_kernel_spec(self, kernel_name: str) -> KernelSpec:
        spec = super().get_kernel_spec(kernel_name)
        spec.argv = [sys.executable, "-m", LAUNCHER, "-f", "{connection_file}"]
        spec.argv += ["--IPKernelApp.capture_fd_output=False", "--HistoryManager.enabled=False"]
        spec.env.update(ONE_THREAD, MALLOC_ARENA_MAX="1")  # or glibc keeps freed memory for each thread
        return spec


class Reclaiming(AsyncMappingKernelManager):
    """Stops a kernel `cull_idle_timeout` seconds after its tab has left, or if its tab never comes.

    Jupyter's own rule counts from the last activity, which would stop a spare kernel just as it is handed
    over, and keep one that computes for nobody. Voilà never asks about a kernel that is still spare.
    """

    def __init__(self, **traits: Any) -> None:
        super().__init__(**traits)
        self._deadlines: dict[str, float] = {}

    def notify_disconnect(self, kernel_id: str) -> None:
        super().notify_disconnect(kernel_id)
        self._deadlines[kernel_id] = time.monotonic() + self.cull_idle_timeout

    async def cull_kernel_if_idle(self, kernel_id: str) -> None:
        now = time.monotonic()
        deadline = self._deadlines.setdefault(kernel_id, now + SECONDS_TO_ARRIVE)
        if now > deadline and not self.kernel_model(kernel_id)["connections"]:
            del self._deadlines[kernel_id]
            await self.shutdown_kernel(kernel_id)


def kill_all() -> None:
    """Kill every kernel, and whatever it started. Jupyter's own list lacks those that are still starting."""
    doomed = []
    for child in psutil.Process().children():
        with suppress(psutil.NoSuchProcess):
            # The browser that we opened may be a child too. A kernel that has only just been forked shows no command.
            if not (command := child.cmdline()) or LAUNCHER in command:
                doomed += [child, *child.children(recursive=True)]
    for process in doomed:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(doomed, timeout=10)
