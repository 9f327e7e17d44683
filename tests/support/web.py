"""Servers on loopback for jobs to reach."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from websockets.sync.server import serve


class Exchange(BaseHTTPRequestHandler):
    """One request, with its `body` and the `time` that it came, and the means to answer it."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_any(self):
        self.body, self.time = self.rfile.read(int(self.headers.get("content-length", 0))), time.monotonic()
        self.close_connection = True
        self.server.requests.append(self)
        with suppress(ConnectionError):
            self.server.respond(self)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = handle_any

    @property
    def json(self):
        return json.loads(self.body)

    def reply(self, body="", status=200, **headers):
        content = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.begin(status, content_length=len(content), **headers)
        self.wfile.write(content)

    def begin(self, status=200, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()

    def chunk(self, text):
        """For a response begun with transfer_encoding="chunked". An empty one ends it."""
        content = text if isinstance(text, bytes) else text.encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(content), content))

    def log_message(self, *_):
        pass


class WebServer(ThreadingHTTPServer):
    """`respond(exchange)` answers each request, and `requests` keeps them."""

    request_queue_size = 1024
    block_on_close = False

    def __init__(self, respond=None, tls=None):
        super().__init__(("127.0.0.1", 0), Exchange)
        if respond:
            self.respond = respond
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.requests, self.port = [], self.server_address[1]
        self.host = f"127.0.0.1:{self.port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def respond(self, exchange):
        exchange.reply("hello")

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


@contextmanager
def socket_server(handle):
    """Yields HOST:PORT."""
    with serve(handle, "127.0.0.1", 0, close_timeout=0.2) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.socket.getsockname()[1]}"
