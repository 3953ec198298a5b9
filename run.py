#!/usr/bin/env python3
"""Run a command in this checkout's own environment, which is made on first use.

    python3 run.py mllkde sweep example:digits
    python3 run.py pytest
    python3 run.py --with benchmarks python -m benchmarks kernel

`--with` adds a dependency group or an extra of pyproject.toml. Needs only Python 3.15 or later.
"""

import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
WINDOWS = os.name == "nt"
PROGRAMS = VENV / ("Scripts" if WINDOWS else "bin")
PYTHON = PROGRAMS / ("python.exe" if WINDOWS else "python")
RECORD = VENV / "installed.json"
DEV_TOOLS = {"pytest", "ruff", "mypy", "lint-imports"}


def main(command):
    if sys.version_info < (3, 15):
        sys.exit(f"mllkde needs Python 3.15 or later, and this is {sys.version.split()[0]}.")
    wanted = set()
    while len(command) > 1 and command[0] == "--with":
        wanted.add(command[1])
        command = command[2:]
    if not command or command[0].startswith("-"):
        sys.exit(__doc__.strip())
    if DEV_TOOLS.intersection(command[2:3] if command[1:2] == ["-m"] else command[:1]):
        wanted.add("dev")
    try:
        bring_up_to_date(wanted)
    except subprocess.CalledProcessError:
        sys.exit(f"Installing into {VENV} failed, for the reason above.")
    hand_over(command)


def bring_up_to_date(wanted):
    lists = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    digest = hashlib.sha256(lists).hexdigest()
    record = json.loads(RECORD.read_text()) if RECORD.exists() else {}
    # An environment holds its own absolute path, and a link to the Python that made it.
    origin = [str(ROOT), *sys.version_info[:2]]
    if not PYTHON.exists() or record.get("origin", origin) != origin:
        venv.create(VENV, clear=True, symlinks=not WINDOWS)
        record = {}
    installed = set(record.get("with", ()))
    if record.get("digest") != digest or not wanted <= installed:
        install(wanted)
        kept = installed if record.get("digest") == digest else set()
        record = {"origin": origin, "digest": digest, "with": sorted(wanted | kept)}
        RECORD.write_text(json.dumps(record))


def install(wanted):
    import tomllib

    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    groups, extras = project["dependency-groups"], project["project"]["optional-dependencies"]
    for name in wanted.difference(groups, extras):
        sys.exit(f"--with takes one of {', '.join([*groups, *extras])}, not {name!r}.")
    # The tests cover every extra.
    chosen = ",".join(name for name in extras if name in wanted or "dev" in wanted)
    print(f"Installing mllkde into {VENV} ...", file=sys.stderr)
    options = ["--constraint=constraints.txt", "--editable", f".[{chosen}]" if chosen else "."]
    options += [package for name in groups if name in wanted for package in groups[name]]
    call(uv(), "pip", "install", "--quiet", "--python", PYTHON, *options)


def uv():
    """The installer, which takes seconds where pip takes minutes."""
    search = os.pathsep.join([str(PROGRAMS), *os.get_exec_path()])
    if not shutil.which("uv", path=search):
        call(PYTHON, "-m", "ensurepip")
        call(PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "uv")
    return shutil.which("uv", path=search)


def call(*command):
    subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.DEVNULL)


def hand_over(command):
    os.environ["VIRTUAL_ENV"] = str(VENV)
    # uv installs no bytecode, so with this set every command would compile its libraries anew.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PATH"] = os.pathsep.join([str(PROGRAMS), *os.get_exec_path()])
    program = shutil.which(command[0]) or sys.exit(f"There is no command {command[0]!r}.")
    if not WINDOWS:
        os.execv(program, [program, *command[1:]])
    # Windows cannot replace a process. Ctrl-C reaches the child too, which decides when to end.
    signal.signal(signal.SIGINT, lambda *_: None)
    sys.exit(subprocess.call([program, *command[1:]]))


if __name__ == "__main__":
    main(sys.argv[1:])
