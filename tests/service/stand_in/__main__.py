"""`python -m tests.service.stand_in serve` is `kanident serve` with the stand-in pipeline. So is `worker`."""

import sys

from kanident_service.cli import main
from tests.service.stand_in.pipeline import StandInPipeline

if __name__ == "__main__":
    sys.exit(main(pipeline=StandInPipeline()))
