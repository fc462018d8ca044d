"""A loopback stand-in for both model protocols, which plays back scripted replies."""

import contextlib
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

KEY = "stand-in-key"


def says(text, stop_reason="end_turn"):
    return {"content": [{"type": "text", "text": text}], "stop_reason": stop_reason}


def calls(*tool_calls):
    """Each call is a tool's name and its arguments."""
    content = [
        {"type": "tool_use", "id": f"call_{number}", "name": name, "input": arguments}
        for number, (name, arguments) in enumerate(tool_calls)
    ]
    return {"content": content, "stop_reason": "tool_use"}


class StandIn(HTTPServer):
    """A reply is from `says` or `calls`, an HTTP status, or raw bytes. The last one repeats."""

    def __init__(self, replies):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.replies = replies
        self.requests = []
        self.paths = ("/v1/messages", "/v1/chat/completions")
        self.url = f"http://127.0.0.1:{self.server_port}"

    def tool_results(self, request=-1):
        content = self.requests[request]["messages"][-1]["content"]
        return [block for block in content if block["type"] == "tool_result"]


def _as_completion(reply):
    uses = [
        {"id": b["id"], "function": {"name": b["name"], "arguments": json.dumps(b["input"])}}
        for b in reply["content"]
        if b["type"] == "tool_use"
    ]
    message = {"content": reply["content"][0].get("text"), "tool_calls": uses or None}
    reason = {"end_turn": "stop", "tool_use": "tool_calls"}.get(reply["stop_reason"], "length")
    return json.dumps({"choices": [{"message": message, "finish_reason": reason}]}).encode()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path not in self.server.paths:
            return self._answer(404)
        reply = self.server.replies[min(len(self.server.requests), len(self.server.replies) - 1)]
        self.server.requests.append(request)
        if self.path.endswith("completions"):
            assert KEY not in str(self.headers)
            return self._answer(_as_completion(reply) if isinstance(reply, dict) else reply)
        if KEY not in (self.headers["x-api-key"], self.headers.get("authorization", "")[7:]):
            reply = 401
        if isinstance(reply, dict):
            usage = {"input_tokens": 1, "output_tokens": 1}
            envelope = {"id": "msg_1", "type": "message", "role": "assistant", "usage": usage}
            reply = json.dumps({**envelope, "model": request["model"], **reply}).encode()
        return self._answer(reply)

    def _answer(self, reply):
        status, body = (reply, b"{}") if isinstance(reply, int) else (200, reply)
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.send_header("x-should-retry", "false")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(monkeypatch, *replies):
    """Also points the environment here, so that neither a test nor its child can call out."""
    with StandIn(replies) as server:
        for name in [name for name in os.environ if name.startswith(("ANTHROPIC_", "OPENAI_"))]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
