"""With this folder on PYTHONPATH, workers get a pipeline that does what a job's `seed` tells it, and needs no torch."""

import sys
from importlib.util import spec_from_file_location
from pathlib import Path


class StandInFinder:
    @staticmethod
    def find_spec(name, *_):
        if name in ("kanident.pipeline", "kanident.estimation.device"):
            return spec_from_file_location(name, Path(__file__).with_name("pipeline.py"))
        return None


sys.meta_path.insert(0, StandInFinder)
