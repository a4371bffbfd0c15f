"""Measures `truesync serve` on a watched directory: latency, hooks per second (needs wrk), idle CPU and memory."""

import argparse
import base64
import hmac
import json
import os
import re
import sqlite3
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from http.client import HTTPConnection
from pathlib import Path

import corpus

KEY = b"benchmark-key"
CONFIG = """
sources.watched = { from = "watched", watch = true }
sources.hooked = { from = "hooked", webhook = { kind = "standard", secret_env = "HOOK" } }
"""
WRK_SCRIPT = """
local requests, count = {}, 0
function init()
  for line in io.lines("hooks.txt") do
    local time, signature, body = line:match("(%S+) (%S+) (.*)")
    local headers = {["webhook-id"] = "m", ["webhook-timestamp"] = time, ["webhook-signature"] = signature}
    requests[#requests + 1] = wrk.format("POST", "/hooks/hooked", headers, body)
  end
end
function request() count = count + 1; return requests[count % #requests + 1] end
"""


def sign_hook(name: str) -> tuple[str, str, str]:
    now, body = str(int(time.time())), json.dumps({"data": {"external_id": name}})
    return now, "v1," + base64.b64encode(hmac.digest(KEY, f"m.{now}.{body}".encode(), "sha256")).decode(), body


def get_resident_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def get_cpu_seconds(pid: int) -> float:
    return sum(int(task.read_text().split()[0]) for task in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def measure_latency(source: str, names: list[str], notify: Callable[[str], None]) -> str:
    """Measures the time from the start of a file write until the change is visible in the database."""
    database, seconds = sqlite3.connect("truesync.db"), []
    query = "SELECT 1 FROM documents WHERE source_id = ? AND external_id = ? AND body = ?"
    for name in names:
        started = time.perf_counter()
        Path(source, name).write_text(body := f"saved at {started}")
        notify(name)
        while not database.execute(query, (source, name, body)).fetchall():
            time.sleep(0.001)
        seconds.append(time.perf_counter() - started)
    quantiles = statistics.quantiles(seconds, n=20)
    return f"median {quantiles[9] * 1000:.0f} ms, p95 {quantiles[18] * 1000:.0f} ms"


def measure_server(pid: int, address: str, names: list[str]) -> None:
    def send_hook(name: str) -> None:
        now, signature, body = sign_hook(name)
        connection = HTTPConnection(address)
        headers = {"webhook-id": "m", "webhook-timestamp": now, "webhook-signature": signature}
        connection.request("POST", "/hooks/hooked", body, headers)
        if connection.getresponse().status != 202:
            raise SystemExit("the hook request did not return status 202")

    print("saved file:", measure_latency("watched", names[:200], lambda _: None))
    mib_before = get_resident_mib(pid)
    print("hook:", measure_latency("hooked", names[:1000], send_hook))
    print(f"memory: {mib_before:.0f} MiB before those 1,000 runs, {get_resident_mib(pid):.0f} MiB after")
    cpu_seconds_before = get_cpu_seconds(pid)
    time.sleep(6)
    print(f"idle CPU: {(get_cpu_seconds(pid) - cpu_seconds_before) / 6:.3%}")
    Path("hooks.txt").write_text("".join(" ".join(sign_hook(name)) + "\n" for name in names))
    Path("hooks.lua").write_text(WRK_SCRIPT)
    wrk_output = subprocess.check_output(
        ["wrk", "-t1", "-c64", "-d5s", "-s", "hooks.lua", f"http://{address}"], text=True
    )
    print(*re.findall(r"Requests/sec.*|Non-2xx.*|Socket errors.*", wrk_output), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=100_000)
    parser.add_argument("--binary", type=Path, default=Path("target/release/truesync"))
    arguments = parser.parse_args()
    binary = arguments.binary.resolve()
    with tempfile.TemporaryDirectory() as temp_directory:
        os.chdir(temp_directory)
        corpus.write_directory(Path("hooked"), arguments.count)
        Path("watched").symlink_to("hooked")
        Path("truesync.toml").write_text(CONFIG)
        names = [name for name, _ in corpus.generate_documents(arguments.count, 4000)]
        environment = {**os.environ, "HOOK": base64.b64encode(KEY).decode()}
        with open("log", "w") as log:
            command: list[str | Path] = [binary, "serve", "--listen", "127.0.0.1:0"]
            server = subprocess.Popen(command, stderr=log, env=environment)
        try:
            while (text := Path("log").read_text()).count(" added") < 2:
                time.sleep(0.2)
            os.sync()
            measure_server(server.pid, re.findall(r"http://(\S+)", text)[0], names)
        finally:
            server.terminate()
            server.wait()


if __name__ == "__main__":
    main()
