"""A preload for `dask scheduler` that puts its dashboard behind MLLKDE_DASHBOARD_AUTH.

Dask's TLS settings leave that port open to all. The value is `user:password`.
"""

import base64
import hmac
import os
from typing import Any

from tornado.httputil import HTTPServerRequest
from tornado.web import RequestHandler


class _AskForPassword(RequestHandler):
    def prepare(self) -> None:
        self.set_status(401)
        self.set_header("WWW-Authenticate", 'Basic realm="Dask dashboard"')
        self.finish()


def dask_setup(scheduler: Any) -> None:
    secret = os.environ.get("MLLKDE_DASHBOARD_AUTH", "")
    if not secret.partition(":")[2]:
        # Dask logs a preload's Exception and goes on, which would leave the dashboard open.
        raise SystemExit("Set MLLKDE_DASHBOARD_AUTH to user:password.")
    expected = b"Basic " + base64.b64encode(secret.encode())
    application = scheduler.http_application
    find_handler = application.find_handler

    def guarded(request: HTTPServerRequest, **options: Any) -> Any:
        if hmac.compare_digest(request.headers.get("Authorization", "").encode(), expected):
            return find_handler(request, **options)
        return application.get_handler_delegate(request, _AskForPassword)

    application.find_handler = guarded
