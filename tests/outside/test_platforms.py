"""The pinned versions resolve to wheels on each platform that the manual names. This asks the package index."""

import os
import subprocess
import sys

import pytest

from tests.results import ROOT

PLATFORMS = ["x86_64-manylinux_2_28", "aarch64-manylinux_2_28", "aarch64-apple-darwin", "x86_64-pc-windows-msvc"]


@pytest.mark.parametrize("platform", PLATFORMS)
def test_the_pins_resolve(platform):
    command = [sys.executable, "-m", "uv", "pip", "compile", "pyproject.toml", "--constraint", "constraints.txt"]
    command += ["--python", sys.executable, "--python-platform", platform]
    command += ["--only-binary", ":all:", "--no-binary", "mat-io"]
    env = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"}
    run = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
