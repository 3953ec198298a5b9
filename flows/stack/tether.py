"""Run a `prefect` command until its standard input closes.

The system closes that pipe however the parent ends, so no server outlives `mllkde up`.
"""

import os
import runpy
import signal
import threading
import time
from contextlib import suppress

import psutil

GRACE_SECONDS = 10


def _stop_when_released() -> None:
    os.read(0, 1)
    # Flow runs go first, while their worker can still report how they ended.
    runs = psutil.Process().children(recursive=True)
    for run in runs:
        with suppress(psutil.Error):
            run.terminate()
    deadline = time.monotonic() + GRACE_SECONDS
    while any(run.is_running() for run in runs) and time.monotonic() < deadline:
        time.sleep(0.1)
    for run in runs:
        with suppress(psutil.Error):
            run.kill()
    signal.raise_signal(signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_stop_when_released, daemon=True).start()
    runpy.run_module("prefect", run_name="__main__")
