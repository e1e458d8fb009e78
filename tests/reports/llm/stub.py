"""A stand-in for an OpenAI-compatible server on 127.0.0.1, which fails in whatever way a test asks."""

import json
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from kneekit.findings import FINDINGS

KEY = "sk-test-0123456789abcdef"
TORN = "The ACL is completely torn."
HANG_UP = object()


def report(number):
    return f"Report {number}. {TORN} No fracture."


def reports(count):
    return {f"s{number}": report(number) for number in range(count)}


def content(claims=None):
    """An answer's JSON, from ``{finding: (quote, state, percent)}``. Other findings are silent."""
    claims = {"ACL": (TORN, "present", 95), "Fracture": ("No fracture", "absent", 3)} if claims is None else claims
    rows = {finding: claims.get(finding, ("", "silent", 0)) for finding in FINDINGS}
    return json.dumps({name: dict(zip(("quote", "state", "percent"), row, strict=True)) for name, row in rows.items()})


@dataclass
class Reply:
    status: int = 200
    body: bytes | Iterable[bytes] = b""
    headers: dict = field(default_factory=dict)


def completion(text=None, *, finish_reason="stop", model="stub-1", prompt_tokens=None):
    message = {"role": "assistant", "content": content() if text is None else text}
    body = {"model": model, "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}]}
    body["usage"] = {"prompt_tokens": prompt_tokens}
    return Reply(body=json.dumps(body).encode())


def error(status, message="no", code=None, param=None, **headers):
    body = json.dumps({"error": {"message": message, "code": code, "param": param}}).encode()
    return Reply(status, body, {name.replace("_", "-"): value for name, value in headers.items()})


@dataclass
class Call:
    number: int
    path: str
    headers: dict
    body: dict
    at: float

    @property
    def report(self):
        return self.body["messages"][-1]["content"]


class Stub(ThreadingHTTPServer):
    """Set ``respond`` to a function from a Call to a Reply. ``released`` is set when the test ends."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.calls, self.gets, self.most_at_once, self.at_once = [], 0, 0, 0
        self.respond = lambda call: completion()
        self.respond_to_get = lambda: Reply(body=b'{"data": []}')
        self.lock, self.released = threading.Lock(), threading.Event()
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/v1"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def hang(self, *_):
        self.released.wait(60)
        return HANG_UP

    def fail(self, texts, reply):
        """Give ``reply``, or what it returns, for these reports, and a good answer for the others."""
        bad = reply if callable(reply) else lambda call: reply
        self.respond = lambda call: bad(call) if call.report in texts else completion()

    def close(self):
        self.released.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.gets += 1
        self.server.get_headers = {name.lower(): value for name, value in self.headers.items()}
        self._send(self.server.respond_to_get())

    def do_POST(self):
        stub, body = self.server, json.loads(self.rfile.read(int(self.headers["content-length"])))
        with stub.lock:
            headers = {name.lower(): value for name, value in self.headers.items()}
            call = Call(len(stub.calls), self.path, headers, body, time.monotonic())
            stub.calls.append(call)
            stub.at_once += 1
            stub.most_at_once = max(stub.most_at_once, stub.at_once)
        reply = stub.respond(call)
        with stub.lock:
            stub.at_once -= 1
        self._send(reply)

    def _send(self, reply):
        if reply is HANG_UP:
            return
        whole = isinstance(reply.body, bytes)
        headers = {"Content-Type": "application/json"} | ({"Content-Length": len(reply.body)} if whole else {})
        with suppress(OSError):
            self.send_response(reply.status)
            for name, value in (headers | reply.headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            for chunk in [reply.body] if whole else reply.body:
                self.wfile.write(chunk)

    def log_message(self, *_):
        pass
