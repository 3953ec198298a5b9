import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import Security

import flows.tls_errors  # noqa: F401


def connected_pair(security):
    near, far = socket.socketpair()
    server = security.get_listen_args("scheduler")["ssl_context"]
    client = security.get_connection_args("client")["ssl_context"]
    with ThreadPoolExecutor(1) as thread:
        accepted = thread.submit(server.wrap_socket, far, server_side=True)
        return client.wrap_socket(near), accepted.result()


def test_a_broken_connection_leaves_its_threads_others_working():
    security = Security.temporary()
    (broken, gone), (healthy, peer) = connected_pair(security), connected_pair(security)
    with broken, healthy, peer:
        gone.close()
        with pytest.raises(BrokenPipeError):
            broken.recv(1)  # OpenSSL answers the sudden end with an alert, which cannot be sent.
        peer.setblocking(False)
        with pytest.raises(ssl.SSLWantReadError):
            peer.recv(1)
