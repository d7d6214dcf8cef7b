"""Real `kanident` processes for tests and benchmarks."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import psutil

KANIDENT = Path(sys.executable).with_name("kanident")


def find_program(name):
    # Debian keeps PostgreSQL's server programs, and for most users PgBouncer, off the PATH.
    folders = [*os.get_exec_path(), "/usr/sbin", *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    return shutil.which(name, path=os.pathsep.join(folders))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(condition, seconds=60, explain=lambda: ""):
    """Waits until the condition gives something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"not true after {seconds} s\n{explain()}"
        time.sleep(0.05)
    return value


def environment(**settings):
    """This process's environment with only the given KANIDENT_* settings."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("KANIDENT_")}
    return inherited | {f"KANIDENT_{name.upper()}": str(value) for name, value in settings.items()}


class Process:
    """A program in a process group of its own, which can be killed and started again."""

    def __init__(self, command, folder, env=None, **popen):
        self.command = [str(word) for word in command]
        self.folder = Path(folder)
        self.env = env
        self._popen = popen
        self.log_path = self.folder / f"{Path(self.command[0]).name}-{id(self)}.log"
        self.popen = None

    @property
    def log(self):
        return self.log_path.read_text()

    def start(self):
        with self.log_path.open("a") as log:
            self.popen = subprocess.Popen(
                self.command, cwd=self.folder, env=self.env, stdout=log, stderr=log, process_group=0, **self._popen
            )
        return self

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def terminate(self):
        self.popen.terminate()
        return self.popen.wait(60)

    def pool(self):
        """The Celery worker's processes."""
        return self._children("billiard.spawn")

    def readers(self):
        return self._children("kanident.data.processes")

    def _children(self, module):
        found = []
        for child in psutil.Process(self.popen.pid).children():
            with contextlib.suppress(psutil.Error):
                found += [child] if module in " ".join(child.cmdline()) else []
        return found

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.wait()


class Server(Process):
    """`with Server(folder, api_keys="a,b") as server:` is `kanident serve` with these settings, ready for jobs."""

    def __init__(self, folder, *, env=None, until="/readyz", command=(KANIDENT,), **settings):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self._until = until
        self.http = httpx.Client(base_url=self.url, timeout=120, trust_env=False)
        variables = environment(**{"workers": 1, "device": "cpu"} | settings) | (env or {})
        super().__init__([*command, "serve", "--port", port], folder, variables)

    def answers(self, path):
        assert self.popen.poll() is None and "could not start" not in self.log, self.log[-4000:]
        with contextlib.suppress(httpx.TransportError):
            return self.http.get(path).is_success

    def start(self):
        super().start()
        try:
            eventually(lambda: self.answers(self._until), 180, lambda: self.log[-4000:])
        except BaseException:
            super().__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.http.close()
        super().__exit__()


class Worker(Process):
    def __init__(self, folder, *, env=None, command=(KANIDENT,), **settings):
        super().__init__(
            [*command, "worker"], folder, environment(**{"workers": 1, "device": "cpu"} | settings) | (env or {})
        )
