"""Importing this keeps one broken TLS connection from breaking the others of its thread.

After a broken pipe, CPython leaves the error in OpenSSL's queue, and blames each later read that
would merely wait (python/cpython#148594). Dask has all its connections on one thread.
"""

import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any

PRELOAD = __name__
"""For Dask's other processes to import before they connect."""


def _leaving_no_error(method: Callable[..., Any]) -> Any:
    def call(*arguments: Any, **options: Any) -> Any:
        try:
            return method(*arguments, **options)
        except ssl.SSLError:
            raise
        except OSError:
            with suppress(ssl.SSLError):  # Python has no call to empty the queue, but this does.
                ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("")
            raise

    return call


class _Socket(ssl.SSLSocket):
    do_handshake = _leaving_no_error(ssl.SSLSocket.do_handshake)
    read = _leaving_no_error(ssl.SSLSocket.read)
    send = _leaving_no_error(ssl.SSLSocket.send)


ssl.SSLContext.sslsocket_class = _Socket
