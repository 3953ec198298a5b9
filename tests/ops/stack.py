"""`mllkde up` as a user starts it, and its Prefect API."""

import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
from distributed import Client

from flows.stack import running_stack
from flows.tls import security_of
from storage import open_store
from tests.services import python, wait_until

PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


@dataclass
class Up:
    process: subprocess.Popen
    folder: Path
    printed: dict[str, str]

    @property
    def ui(self):
        return self.printed["Prefect UI"]

    @property
    def password(self):
        return Path(self.printed["UI password"].removeprefix("in ")).read_text().strip()

    @property
    def store(self):
        return open_store(self.folder / "mllkde-store")

    def api(self, path, **body):
        login = tuple(self.password.split(":"))
        answer = httpx.post(
            f"{self.ui}/api/{path}", json=body, auth=login, trust_env=False, timeout=60
        )
        return answer.raise_for_status().json()

    def flow_runs(self, name, *states):
        """Those whose names hold this one, oldest first."""
        wanted = {"name": {"like_": name}, "state": {"type": {"any_": states}}}
        return self.api("flow_runs/filter", flow_runs=wanted, sort="EXPECTED_START_TIME_ASC")

    def wait_for_run(self, name, number=1):
        ended = ("COMPLETED", "FAILED", "CRASHED")
        runs = wait_until(lambda: self.flow_runs(name, *ended)[number - 1 :], name, 300, pause=0.5)
        assert runs[0]["state_type"] == "COMPLETED", runs[0]["state"]["message"]
        return runs[0]

    def cells(self, flow_run):
        run = self.store.runs().set_index("flow_run")["run"][flow_run["id"]]
        return self.store.results(run).to_dict("records")

    def dask(self):
        stack = running_stack(self.store)
        return Client(stack.scheduler, security=security_of(stack.tls_file), set_as_default=False)

    def command(self, *arguments):
        return python("-m", "flows.cli", *arguments, cwd=self.folder, **PIPES)


@contextmanager
def up(folder):
    """Set XDG_STATE_HOME first."""
    command = ("-m", "flows.cli", "up", "--workers", 1, "--port", 0, "--dashboard-port", 0)
    with python(*command, cwd=folder, **PIPES) as process:
        printed = {}
        for line in process.stdout:
            if line.startswith("Ready"):
                break
            name, _, value = line.partition("  ")
            printed[name] = value.strip()
        assert printed, process.stderr.read()
        yield Up(process, folder, printed)
