"""The Celery task, and the start of each process that runs it."""

import gc
import logging
import os
import signal
import time
from functools import cache
from typing import TYPE_CHECKING, Any

from celery import current_app, shared_task, signals

from kanident_worker.broker import TASK
from kanident_worker.logs import configure_logging

if TYPE_CHECKING:
    from kanident_worker.runner import Runner

_RESTART_PAUSE_SECONDS = 5  # keeps a process that cannot start from being restarted in a tight loop

log = logging.getLogger(__name__)


@cache
def _runner() -> Runner:
    from kanident_worker.runner import Runner  # loads NumPy, so it must follow the limit on threads

    return Runner(**current_app.conf.kanident_runner)


@signals.worker_process_init.connect  # type: ignore[untyped-decorator]
def _start_process(**_: Any) -> None:
    # A service manager signals the whole process group; the parent decides when this one has drained.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # Processes that each use every core are several times slower than processes with one thread.
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"))
    # On CUDA, torch would compile some kernels with Triton, which needs a C compiler.
    os.environ.setdefault("TORCH_DISABLE_NATIVE_JIT", "1")
    configure_logging(current_app.conf.kanident_runner["settings"])
    gc.disable()
    try:
        _runner()
    except Exception:  # Celery would carry on, with a process that fails every job
        log.exception("The worker process could not start")
        time.sleep(_RESTART_PAUSE_SECONDS)
        os._exit(1)
    gc.freeze()  # a full collection over torch's and SymPy's objects takes longer than a job
    gc.enable()


@shared_task(name=TASK)  # type: ignore[untyped-decorator]
def identify(job_id: str) -> None:
    """Runs the jobs whose turn it is. That is `job_id` unless the queue is behind or it ran in a batch."""
    _runner().run_next()
