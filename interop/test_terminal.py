"""The progress bar, on a pseudoterminal."""

import json
import os
import pty
import re
import select
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

BAR_PATTERN = re.compile(r"\[=*>? +\] 4/10 .*/s, .* left")


def test_embedding_shows_its_count_rate_and_remaining_time(binary_path, wait_until):
    is_released = threading.Event()
    free_requests = threading.Semaphore(4)

    class EmbeddingHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            if not free_requests.acquire(blocking=False):
                is_released.wait()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"data": [{"index": 0, "embedding": [1, 0]}]}).encode())

    Path("feed.jsonl").write_text("\n".join(json.dumps({"id": n, "body": f"text {n}"}) for n in range(10)))
    controller, terminal = pty.openpty()
    output = bytearray()

    def has_drawn_bar():
        if select.select([controller], [], [], 0)[0]:
            output.extend(os.read(controller, 65536))
        return BAR_PATTERN.search(output.decode(errors="replace"))

    with ThreadingHTTPServer(("127.0.0.1", 0), EmbeddingHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        Path("truesync.toml").write_text(f"derive.embeddings = {{ url = '{url}', model = 'm', batch_size = 1 }}")
        environment = {**os.environ, "TERM": "xterm", "RUST_LOG": ""}
        with subprocess.Popen([binary_path, "sync", "feed.jsonl"], stderr=terminal, env=environment) as process:
            try:
                wait_until(has_drawn_bar)
            finally:
                is_released.set()
        server.shutdown()
    os.close(controller)
    os.close(terminal)
    assert process.returncode == 0
