"""Installs HEAD as a wheel and from git, each into a new environment outside the checkout, and runs the main job."""

import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from tests.servers import Server
from tests.service.deployments import CSV, WAIT

ROOT = Path(__file__).parents[1]


def run_main_job(requirement, folder):
    venv.create(folder / "venv", with_pip=True)
    programs = folder / "venv" / "bin"
    install = [programs / "pip", "install", "--quiet", "--constraint", ROOT / "constraints.txt", requirement]
    subprocess.run(install, cwd=folder, check=True)
    with Server(folder, command=[programs / "kanident"], env={"PYTHONPATH": ""}) as server:
        job = server.http.post("/v1/jobs", content=CSV, headers=WAIT).json()
        model = job["result"]["models"][0]
        found = [model["parameters"][name]["value"] for name in ("gain", "time_constant")]
        assert [round(value, 6) for value in found] == [2, 10], model
        for path in ("plots/response.png", "export?format=report", "export?format=python", "tuning"):
            server.http.get(f"/v1/jobs/{job['id']}/{path}").raise_for_status()
        for path in ("/", "/openapi.json"):
            server.http.get(path).raise_for_status()
        assert server.terminate() == 0
    print(f"{requirement}: {model['transfer_function']['text']}")


def main():
    with tempfile.TemporaryDirectory() as built:
        subprocess.run(["git", "clone", "--quiet", ROOT, built], check=True)
        subprocess.run([sys.executable, "-m", "build", built], check=True, stdout=subprocess.DEVNULL)
        for requirement in (*Path(built).glob("dist/*.whl"), f"git+{ROOT.as_uri()}"):
            with tempfile.TemporaryDirectory() as folder:
                run_main_job(requirement, Path(folder))


if __name__ == "__main__":
    main()
