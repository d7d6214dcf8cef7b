"""Stands in for kanident.pipeline and kanident.estimation.device. Its result's one notice says how the job was run."""

import ctypes
import json
import os
import signal
import time
import uuid
from collections import namedtuple

from kanident.schema.base import Notice
from kanident.schema.errors import IdentificationError
from kanident.schema.result import OperatingPoint, Result
from kanident.schema.traces import Identification, Traces
from tests.service import behaviours

Job = namedtuple("Job", "record options progress")


class OutOfMemoryError(RuntimeError):
    """Like torch's."""


def resolve_device(name):
    return "cuda:0" if name.startswith("cuda") else "cpu"


def warm_up(device):
    pass


def identify_many(jobs, *, device):
    if any(job.options.seed == behaviours.RAISE_FOR_THE_BATCH for job in jobs):
        raise RuntimeError("the whole batch is spoilt")
    for position, job in enumerate(jobs):
        try:
            yield position, identify(job, len(jobs))
        except Exception as error:
            yield position, error


def identify(job, batch_size):
    match seed := job.options.seed:
        case behaviours.HANG:
            time.sleep(3600)
        case behaviours.HANG_WITH_THE_GIL:
            ctypes.PyDLL(None).sleep(3600)
        case behaviours.KILL_WORKER:
            os.kill(os.getpid(), signal.SIGKILL)
        case behaviours.REFUSE:
            raise IdentificationError("No model fits this record.")
        case behaviours.RAISE:
            raise ZeroDivisionError("a secret of the server")
        case behaviours.OUT_OF_MEMORY:
            raise OutOfMemoryError
        case behaviours.OUT_OF_MEMORY_IN_A_BATCH if batch_size > 1:
            raise OutOfMemoryError
    stages = ["train"] * 10 + ["prune"] * 10 + ["symbolize"] * 10
    for step, stage in enumerate(stages if 0 < seed < 10_000 else []):
        job.progress(stage, step / len(stages))
        time.sleep(seed / 1000 / len(stages))
    run = {"seed": seed, "batch": batch_size, "pid": os.getpid(), "nonce": uuid.uuid4().hex}
    result = Result(
        verdict="good",
        notices=[Notice(code="run", message=json.dumps(run))],
        record=job.record.summary,
        operating_point=OperatingPoint(inputs={}, outputs={}),
        models=[],
        fits=[],
        networks=[],
    )
    return Identification(result, Traces(inputs=[], outputs=[], networks=[]), b"")
