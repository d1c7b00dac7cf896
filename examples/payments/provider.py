"""A stand-in for a payment provider, on loopback. It honours idempotency keys, and can lose its reply.

POST /payments with an `Idempotency-Key` header pays. GET /payments/KEY looks a payment up.
"""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Provider(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, port: int = 0, *, deduplicate: bool = True) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.payments: list[dict] = []
        self.replies_to_lose = 0
        self._deduplicate = deduplicate
        self._by_key: dict[str, dict] = {}
        self._lock = threading.Lock()

    def __enter__(self) -> "Provider":
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def pay(self, key: str, order: dict) -> dict:
        with self._lock:
            if not (self._deduplicate and key in self._by_key):
                self._by_key[key] = {**order, "key": key, "reference": f"PAY-{len(self.payments) + 1}"}
                self.payments.append(self._by_key[key])
            return self._by_key[key]

    def find(self, key: str) -> dict | None:
        return self._by_key.get(key)

    def handle_error(self, request: object, client_address: object) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # a client may go away
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: Provider

    def do_POST(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if not body or len(body) < length:
            return  # the client died halfway
        payment = self.server.pay(self.headers["Idempotency-Key"], json.loads(body))
        if self.server.replies_to_lose:
            self.server.replies_to_lose -= 1  # the money has moved, and the caller hears nothing
        else:
            self._reply(payment)

    def do_GET(self) -> None:
        self._reply(self.server.find(self.path.removeprefix("/payments/")))

    def _reply(self, payment: dict | None) -> None:
        body = json.dumps(payment).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


if __name__ == "__main__":
    provider = Provider(8710)
    print(f"The provider listens on {provider.url}")
    provider.serve_forever()
