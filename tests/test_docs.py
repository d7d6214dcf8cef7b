"""The examples and the docs' snippets run, and the docs describe every notice."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from pytest import approx

from kanident.estimation.findings import MESSAGES
from tests.results import ROOT, STEP_FILE

PAGES = ["README.md", "docs/client.md", "docs/tuning.md", "docs/exports.md"]
# These install things or serve for ever. The server here is the tests' own.
SET_UP = re.compile(
    r"^\s*(\w+=\S+ )*(\S*/)?(make|git|cd|pip|python3?|docker|source|\.|kanident (serve|worker))( .*)?$", re.M
)
# A code is given where its notice is made, or as a key of the messages that become notices.
NOTICE_CODE = re.compile(r'(?:\bNotice\(\s*code=|\bmessages\[)"(\w+)"')


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def blocks(page, language, server_url):
    text = (ROOT / page).read_text(encoding="utf-8").replace("http://127.0.0.1:8000", server_url)
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


def test_the_example_file_is_what_its_script_makes(folder):
    (folder / "examples" / "step.csv").unlink()
    runpy.run_path("examples/make_step.py")
    assert (folder / "examples" / "step.csv").read_bytes() == STEP_FILE.read_bytes()


def test_the_closed_loop_example_behaves_as_the_tuning_says():
    names = runpy.run_path(str(ROOT / "examples" / "closed_loop.py"))
    assert names["closed_loop"].dcgain() == approx(1)
    assert names["response"]["Overshoot"] == approx(names["tuning"].overshoot_percent, abs=0.2)
    assert names["response"]["SettlingTime"] == approx(names["tuning"].settling_time, rel=0.05)


@pytest.mark.parametrize("page", PAGES)
def test_the_python_snippets_run(page, folder, server_url):
    """A page's blocks run in order, as in one notebook."""
    names = {}
    found = blocks(page, "python", server_url)
    assert found
    for block in found:
        exec(compile(block, page, "exec"), names)


@pytest.mark.parametrize("page", PAGES)
def test_the_shell_snippets_run(page, folder, server_url, require_program):
    script = SET_UP.sub("", "\n".join(blocks(page, "sh", server_url))).replace(".venv/bin/", "")
    assert "curl" in script or "kanident" in script
    curl = f'curl() {{ "{require_program("curl")}" --fail-with-body --noproxy "*" "$@"; }}\n'
    path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    command = [require_program("bash"), "-euo", "pipefail", "-c", curl + script]
    done = subprocess.run(command, env=os.environ | {"PATH": path}, capture_output=True, text=True, timeout=180)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]


def test_every_notice_code_is_documented():
    sources = [path for package in ("kanident", "worker", "service") for path in (ROOT / package).rglob("*.py")]
    codes = {code for path in sources for code in NOTICE_CODE.findall(path.read_text(encoding="utf-8"))}
    assert codes
    docs = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "docs").glob("*.md"))
    assert sorted(code for code in {*codes, *MESSAGES} if f"`{code}`" not in docs) == []
