"""Ways to make a run fail at a chosen write to the store, so that no test races a run."""

import http.client
import itertools
import os
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from storage.location import Location
from tests.services import python

PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
OWN_GROUP = 0

_DRIVER = """
import sys
from flows.cli import main
from tests.flows.faults import signal_before

part, *numbers = (sys.argv.pop(1) for _ in range(4))
signal_before(part, *map(int, numbers))
main()
"""


def signal_before(part, nth, process, number):
    """Have this process signal one just before its nth write of a path that holds `part`."""
    write, seen = Location.write, itertools.count(1)

    def signalling(location, content):
        if part in location.url and next(seen) == nth:
            os.kill(process, number)
        write(location, content)

    Location.write = signalling


def signalling_command(part, nth, process, number, *command):
    """Run the command in a process group of its own. Gives its exit status and its stderr."""
    with python("-c", _DRIVER, part, nth, process, int(number), *command, **PIPES) as driver:
        _, err = driver.communicate()
    return driver.returncode, err


@contextmanager
def recorded_writes(monkeypatch):
    written, write = set(), Location.write
    with monkeypatch.context() as patch:
        patch.setattr(Location, "write", lambda at, x: written.add(at.url) or write(at, x))
        yield written


def finished_blocks(store):
    """Only those of stages with one array, where one file shows that a block is whole."""
    work = store.location / "work"
    return {str(work / file.path) for file in work.files() if "-of-1/c." in file.path}


@contextmanager
def faulty_proxy(endpoint, fault):
    """Relays requests to S3, unless `fault(path)` gives a status or says to `drop` the answer."""

    class Relay(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            verdict = fault(self.path)
            if isinstance(verdict, int):
                return self.send_error(verdict)
            upstream = http.client.HTTPConnection(endpoint.removeprefix("http://"))
            upstream.request(self.command, self.path, body, dict(self.headers))
            answer = upstream.getresponse()
            if verdict == "drop":
                return None
            self.send_response_only(answer.status)
            for header in answer.getheaders():
                self.send_header(*header)
            self.end_headers()
            return self.wfile.write(answer.read())

        do_GET = do_PUT = do_HEAD = do_POST = do_DELETE = relay

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
