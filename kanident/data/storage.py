"""A record as bytes: a signature with the format's version, a JSON header, then little-endian float64 arrays."""

import struct

import numpy as np
import orjson

from kanident.data.experiment import Experiment, Input, Output
from kanident.schema.arrays import Floats
from kanident.schema.base import Notice
from kanident.schema.errors import RecordError
from kanident.schema.summary import RecordSummary

SIGNATURE = b"kanident"
VERSION = 1
PREFIX = struct.Struct("<8sII")  # signature, version, length of the header
FLOAT = np.dtype("<f8")


def dump_record(experiment: Experiment) -> bytes:
    arrays = [experiment.time]
    arrays += [array for signal in experiment.inputs for array in (signal.times, signal.levels)]
    arrays += [output.values for output in experiment.outputs]
    header = orjson.dumps(
        {
            "lengths": [len(array) for array in arrays],
            "inputs": [
                {
                    "name": signal.name,
                    "initial": float(signal.initial),
                    "unit": signal.unit,
                    "to_onset": signal.to_onset,
                    "assumed_time": signal.assumed_time,
                    "scan_interval": signal.scan_interval,
                }
                for signal in experiment.inputs
            ],
            "outputs": [{"name": output.name, "unit": output.unit} for output in experiment.outputs],
            "summary": experiment.summary.model_dump(),
            "notices": [notice.model_dump() for notice in experiment.notices],
        }
    )
    numbers = [np.ascontiguousarray(array, dtype=FLOAT).data for array in arrays]
    return b"".join([PREFIX.pack(SIGNATURE, VERSION, len(header)), header, *numbers])


def load_record(content: bytes) -> Experiment:
    try:
        signature, version, length = PREFIX.unpack_from(content)
        if signature == SIGNATURE and version == VERSION:
            return _load(content, length)
    except (struct.error, ValueError, KeyError, TypeError, StopIteration) as error:
        raise RecordError("The stored record is damaged. Upload it again.") from error
    raise RecordError(
        "The stored record is not in a format that this release reads. Upgrade kanident, or upload it again."
    )


def _load(content: bytes, length: int) -> Experiment:
    header = orjson.loads(content[PREFIX.size : PREFIX.size + length])
    numbers: Floats = np.frombuffer(content, FLOAT, offset=PREFIX.size + length).astype(np.float64)
    if len(numbers) != sum(header["lengths"]):
        raise ValueError("the arrays are cut short")
    arrays = iter(np.split(numbers, np.cumsum(header["lengths"])[:-1]))
    return Experiment(
        time=next(arrays),
        inputs=tuple(Input(times=next(arrays), levels=next(arrays), **fields) for fields in header["inputs"]),
        outputs=tuple(Output(values=next(arrays), **fields) for fields in header["outputs"]),
        summary=RecordSummary.model_validate(header["summary"]),
        notices=tuple(map(Notice.model_validate, header["notices"])),
    )
