"""A real HTTP server that keeps what is posted to it."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer


class Listener(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.messages, self.is_up = [], True
        self.url = f"json://127.0.0.1:{self.server_port}/hooks/s3cr3t-path"

    def take(self):
        """The texts since the last call."""
        messages, self.messages = self.messages, []
        return [f"{one['title']}\n{one['message']}" for one in messages]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.server.is_up:
            self.server.messages.append(json.loads(body))
        self.send_response(200 if self.server.is_up else 503)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def listening():
    with Listener() as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
