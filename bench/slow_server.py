"""An HTTP server on loopback with a fixed latency for each request."""

import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

LATENCY_SECONDS = 0.05


class SlowServer(ThreadingHTTPServer):
    """`handler` takes the path and the body of a request, and returns the response body."""

    request_queue_size = 256

    def __init__(self, handler: Callable[[str, bytes], bytes]) -> None:
        self.request_intervals: list[tuple[float, float]] = []
        request_intervals = self.request_intervals

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_GET(self) -> None:
                started = time.perf_counter()
                response = handler(self.path, self.rfile.read(int(self.headers["Content-Length"] or 0)))
                time.sleep(max(started + LATENCY_SECONDS - time.perf_counter(), 0))
                request_intervals.append((started, time.perf_counter()))
                self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(response), response))

            do_POST = do_GET

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def get_utilization(self, concurrency: int, seconds: float) -> float:
        """Returns the request count as a fraction of the maximum that `concurrency` allows in `seconds`."""
        return len(self.request_intervals) * LATENCY_SECONDS / concurrency / seconds
