"""A scriptable OpenAI-compatible server on loopback. Run as a script, it is a mock of `vllm serve`."""

import json
import math
import os
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PROBE_PROMPT = "Say hello."


def make_choice(text, top=None, reason="stop", **message):
    """Return a completion response with `text`. `top` maps the top first tokens to their probabilities."""
    top_logprobs = [{"token": token, "logprob": math.log(probability)} for token, probability in (top or {}).items()]
    logprobs = {"content": [{"token": text, "logprob": 0, "top_logprobs": top_logprobs}]} if top else None
    return {"choices": [{"message": {"content": text, **message}, "finish_reason": reason, "logprobs": logprobs}]}


class _Handler(BaseHTTPRequestHandler):
    """Passes each request to its `MockServer`."""

    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        self._send_response(
            self.server.check_authorization(self.headers) or {"data": [{"id": name} for name in self.server.models]}
        )

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self._send_response(
            self.server.check_authorization(self.headers) or self.server.build_response(body),
            streamed=body.get("stream"),
        )

    def _send_response(self, response, streamed=False):
        if response is None:  # simulate a crash
            self.close_connection = True
            return
        status, response, headers = response if isinstance(response, tuple) else (200, response, {})
        data = json.dumps(response)
        if streamed and status == 200:
            [choice] = response["choices"]
            parts = [{"delta": choice["message"]}, {"delta": {}, "finish_reason": choice["finish_reason"]}]
            data = "".join(f"data: {json.dumps({'choices': [part]})}\n\n" for part in parts) + "data: [DONE]\n\n"
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data.encode())

    def log_message(self, *_):
        """Suppress the access log."""


class MockServer(ThreadingHTTPServer):
    """A running server that answers capability probes itself, and records all other requests."""

    request_queue_size = 256

    def __init__(
        self,
        reply,
        *,
        port=0,
        models=("m",),
        key=None,
        grammars=True,
        logprobs=True,
        strict=False,
        record_requests=True,
    ):
        """`reply` maps a request body to a `make_choice` response, (status, body, headers), or None to disconnect."""
        super().__init__(("127.0.0.1", port), _Handler)
        self.reply, self.models, self.key, self.record_requests = reply, models, key, record_requests
        self.grammars, self.logprobs, self.strict = grammars, logprobs, strict
        self.bodies, self.headers, self.url = [], [], f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def check_authorization(self, headers):
        """Record `headers`, and return a 401 response if they lack the key, else None."""
        if self.record_requests:
            self.headers.append(dict(headers))
        authorization = headers["Authorization"]
        if self.key and authorization != f"Bearer {self.key}":
            return 401, {"error": {"message": f"Bad key {authorization}"}}, {}
        return None

    def build_response(self, body):
        if self.strict and {"max_tokens", "chat_template_kwargs", "structured_outputs", "grammar"} & body.keys():
            return 400, {"error": {"message": "Unknown parameter"}}, {}
        if body["messages"][0]["content"] == PROBE_PROMPT:
            text = "zq12-ok" if self.grammars and "structured_outputs" in body else "Hello"
            return make_choice(text, {text: 0.9} if self.logprobs and body.get("logprobs") else None)
        if self.record_requests:
            self.bodies.append(body)
        return self.reply(body)


if __name__ == "__main__":
    flags = dict(word[2:].partition("=")[::2] for word in sys.argv if word.startswith("--"))
    child_process = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)"])  # as vLLM's engine core is
    print(json.dumps({"arguments": sys.argv[1:], "pids": [os.getpid(), child_process.pid]}), flush=True)
    print("INFO [loader.py:1] Loading safetensors checkpoint shards: 50%", flush=True)
    time.sleep(float(flags.get("load", 0)))
    if "fail" in flags:
        sys.exit(flags["fail"])

    def reply_after_delay(_):
        time.sleep(float(flags.get("delay", 0)))
        return make_choice("yes")

    MockServer(
        reply_after_delay,
        port=int(flags["port"]),
        models=[flags["served-model-name"]],
        key=os.environ.get("VLLM_API_KEY"),
        record_requests=False,
    )
    threading.Event().wait()
