"""Real servers that a test can kill and restart."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

NOBODY = 65534
open_url = build_opener(ProxyHandler({})).open


def send_request(method, url, body=None, content_type="application/json"):
    """Returns the status and the JSON of the response. `body` is bytes, or a value to send as JSON."""
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    try:
        with open_url(Request(url, data, {"Content-Type": content_type}, method=method), timeout=60) as response:
            return response.status, json.load(response)
    except HTTPError as error:
        return error.code, json.load(error)


def fetch_json(method, url, body=None):
    status, response = send_request(method, url, body)
    assert status < 300, response
    return response


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def start_json_server(handle_request):
    """Serves `handle_request(method, path, headers, body) -> (status, value)` on loopback, and returns its URL."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            status, value = handle_request(self.command, self.path, self.headers, body)
            content = json.dumps(value).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            # The Elasticsearch client refuses a server without this.
            self.send_header("X-Elastic-Product", "Elasticsearch")
            self.end_headers()
            self.wfile.write(content)

        do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


class ServerProcess:
    health_path = "/"

    def __init__(self):
        self.directory = Path(tempfile.mkdtemp())
        self.port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.command, self.options = [], {}

    def start(self):
        with open(self.directory / "log", "w") as log:
            self.process = subprocess.Popen(self.command, cwd=self.directory, stdout=log, stderr=log, **self.options)
        deadline = time.monotonic() + 180
        while not self.is_healthy():
            assert self.process.poll() is None and time.monotonic() < deadline, (self.directory / "log").read_text()
            time.sleep(0.1)

    def is_healthy(self):
        try:
            return send_request("GET", self.url + self.health_path)[0] == 200
        except OSError:
            return False

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.directory)


class ChromaServer(ServerProcess):
    health_path = "/api/v2/heartbeat"

    def __init__(self, program):
        super().__init__()
        self.command = [program, "run", "--host", "127.0.0.1", "--port", str(self.port), "--path", "data"]


class OpenSearchServer(ServerProcess):
    health_path = "/_cluster/health?wait_for_status=yellow&timeout=1s"

    def __init__(self, program):
        """`program` is in conda-forge's package. The server writes below its home, and refuses to run as root."""
        super().__init__()
        installed_home, home = Path(program).resolve().parents[1], self.directory / "home"
        shutil.copytree(installed_home, home)
        for name in ("plugins", "logs"):
            (home / name).mkdir(exist_ok=True)
        java_home, java_options = installed_home.parents[1] / "lib/jvm", "-Xms512m -Xmx512m"
        self.options = {"env": {**os.environ, "OPENSEARCH_JAVA_HOME": java_home, "OPENSEARCH_JAVA_OPTS": java_options}}
        if os.geteuid() == 0:
            subprocess.run(["chown", "-R", str(NOBODY), self.directory], check=True)
            self.options.update(user=NOBODY, group=NOBODY, extra_groups=[])
        settings = ["discovery.type=single-node", "network.host=127.0.0.1", f"http.port={self.port}"]
        settings += [f"transport.port={find_free_port()}", "cluster.routing.allocation.disk.threshold_enabled=false"]
        self.command = [home / "bin/opensearch", *(f"-E{setting}" for setting in settings)]
