"""Several hosts on this machine, joined by a network that leads nowhere else.

Each has its own network, name, processes, /run, /srv and /var/lib, so a service can run with the
very ports, names and paths that it has in a deployment.
"""

import os
import re
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.needs import missing, program
from tests.services import ROOT, wait_until

_NAMESPACES = ["--net", "--mount", "--uts", "--pid"]


class Host:
    def __init__(self, name, folder, stack):
        self.name, self.log = name, folder / f"{name}.log"
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.environment = {"PATH": path, "PYTHONPATH": str(ROOT), "DO_NOT_TRACK": "1"}
        self.environment |= {
            name: os.environ[name] for name in os.environ if re.match("NUMBA|OPENBLAS", name)
        }
        self._processes = []
        stack.callback(lambda: [process.wait() for process in self._processes])
        # When this pipe closes, the first process ends, and the kernel ends all the others.
        first = [program("unshare"), *_NAMESPACES, "--fork", "--mount-proc"]
        self._first = stack.enter_context(
            subprocess.Popen(
                [*first, "bash", "-c", "echo; read"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
        )
        if not self._first.stdout.readline():
            missing("the right to make namespaces, which root has")
        pid = self._first.pid
        self.pid = int(Path(f"/proc/{pid}/task/{pid}/children").read_text())

    def run(self, *command, check=True, **options):
        done = subprocess.run(
            self._entering(command), env=self.environment, capture_output=True, text=True, **options
        )
        assert done.returncode == 0 or not check, f"{command}: {done.stdout}{done.stderr}"
        return done

    def start(self, *command, **options):
        with self.log.open("a") as log:
            options = {"stdout": log, "stderr": log} | options
            process = subprocess.Popen(
                self._entering(command), env=self.environment, text=True, **options
            )
        self._processes.append(process)
        return process

    def wait_for(self, *command):
        """Until the command succeeds, or the host's first service has ended."""

        def succeeds():
            assert self._processes[0].poll() is None, self.log.read_text()
            return self.run(*command, check=False).returncode == 0

        wait_until(succeeds, f"{command} on {self.name}", seconds=300, pause=0.5)

    def open_ports(self):
        """Those that another host can reach."""
        lines = self.run("ss", "--no-header", "--listening", "--tcp", "--numeric").stdout
        addresses = [line.split()[3].rpartition(":") for line in lines.splitlines()]
        return {int(port) for host, _, port in addresses if host not in ("127.0.0.1", "[::1]")}

    def _entering(self, command):
        folder = f"--wdns={self.log.parent}"
        return ["nsenter", f"--target={self.pid}", *_NAMESPACES, folder, *map(str, command)]


@contextmanager
def network(names, folder):
    """The hosts by name. Their commands start in the folder, which also gets their logs."""
    program("ip")
    addresses = {name: f"10.0.0.{number}" for number, name in enumerate(names, 1)}
    listed = "".join(f"{address} {name}\n" for name, address in addresses.items())
    (folder / "hosts").write_text(f"127.0.0.1 localhost\n{listed}")
    (folder / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
    with ExitStack() as stack:
        switch = Host("switch", folder, stack)
        switch.run("ip", "link", "add", "switch", "up", "type", "bridge")
        hosts = {name: Host(name, folder, stack) for name in names}
        for number, (name, host) in enumerate(hosts.items()):
            cable = f"port{number} netns {switch.pid} type veth peer eth0 netns {host.pid}"
            subprocess.run(["ip", "link", "add", *cable.split()], check=True)
            switch.run("ip", "link", "set", f"port{number}", "master", "switch", "up")
            host.run(
                "sh",
                "-ec",
                f"""hostname {name}
                ip address add {addresses[name]}/24 dev eth0; ip link set eth0 up; ip link set lo up
                for file in hosts nsswitch.conf; do mount --bind $file /etc/$file; done
                for folder in /run /srv /var/lib; do mount -t tmpfs -o mode=755 tmpfs $folder; done
                """,
            )
        yield hosts
