import numpy as np

from benchmarks.plants import respond
from kanident.data import record_from_arrays
from kanident.pipeline import identify
from kanident.schema.options import Options

TIME = np.arange(600) * 0.25
STEP = (TIME >= 10) * 1.0


def run(time, output, held=None, **options):
    options = Options.parse(options)
    return identify(record_from_arrays(time, output, held, options), options)


def result(time, output, held=None, **options):
    return run(time, output, held, **options).result


def noise(level, count=TIME.size, seed=0):
    return np.random.default_rng(seed).normal(0, level, count)


def measured(plant, held=STEP, level=0.005, time=TIME, seed=0):
    return respond(plant, time, held) + noise(level, len(time), seed)


def values(found, k=0):
    return {name: estimate.value for name, estimate in found.models[k].parameters.items()}


def codes(found):
    return {notice.code for notice in found.notices}
