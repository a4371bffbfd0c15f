import json
import os
import subprocess
from datetime import datetime, timezone
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from standardwebhooks import Webhook

SECRET = "whsec_dGVzdC1rZXktZm9yLWludGVyb3A="
SCRIPT_INJECTION_ID = "<script>document.title='run'</script>"
CONFIG = """
sources.wiki.from = "wiki"
sources.archive.from = "/mnt/archive"
targets.index = { command = ["true"], sources = ["handbook"] }
sources.tickets.from = "tickets.jsonl"
sources.handbook = { from = "handbook", webhook = { kind = "standard", secret_env = "HOOK" } }
"""
open_url = build_opener(ProxyHandler({})).open


@pytest.fixture
def url(start_server, run_truesync, wait_until, monkeypatch):
    """A server with one source in each state."""
    monkeypatch.setenv("HOOK", SECRET)
    for directory, count in [("handbook", 240), ("wiki", 60)]:
        Path(directory).mkdir()
        for number in range(count):
            Path(directory, f"{number}.md").write_text(f"text {number}")
    run_truesync("sync", "wiki")
    for number in range(42):
        Path(f"wiki/{number}.md").unlink()
    tickets = [
        {"id": "T-1", "body": "a"},
        {"id": "T-2", "body": "b", "updated_at": "03/04/2026"},
        {"id": SCRIPT_INJECTION_ID},
    ]
    Path("tickets.jsonl").write_text("\n".join(map(json.dumps, tickets)))
    address = start_server(CONFIG)
    wait_until(lambda: open_url(address + "/metrics").read().count(b"truesync_runs_total{") == 4)
    wait_until(lambda: b'truesync_target_entries{target="index"} 240' in open_url(address + "/metrics").read())
    return address


def send_hook(url, external_id):
    body, now = json.dumps({"data": {"external_id": external_id}}), datetime.now(timezone.utc)
    signature = Webhook(SECRET).sign("msg_1", now, body)
    headers = {"webhook-id": "msg_1", "webhook-timestamp": str(int(now.timestamp())), "webhook-signature": signature}
    return open_url(Request(url + "/hooks/handbook", body.encode(), headers)).status


def test_a_hook_signed_by_the_reference_library_is_accepted(url, run_truesync, wait_until):
    Path("handbook/0.md").write_text("edited")
    assert send_hook(url, "0.md") == 202
    assert wait_until(lambda: run_truesync("show", "handbook", "0.md")[0]["body"] == "edited")


def test_promtool_accepts_the_metrics(url, find_program):
    send_hook(url, "missing.md")
    metrics = open_url(url + "/metrics").read()
    assert subprocess.run([find_program("promtool"), "check", "metrics"], input=metrics, check=False).returncode == 0


def test_a_browser_renders_the_page_and_does_not_execute_ids(url, find_program, run_truesync, wait_until, tmp_path):
    for number in range(12):
        Path(f"handbook/{number}.md").write_text("edited")
        send_hook(url, f"{number}.md")
        wait_until(lambda name=f"{number}.md": run_truesync("show", "handbook", name)[0]["body"] == "edited")
    screenshot = os.environ.get("TRUESYNC_SCREENSHOT", tmp_path / "page.png")
    disabled_features = ["background-networking", "component-update", "sync", "gpu", "quic"]
    command = [
        find_program("chromium"),
        "--headless",
        "--no-first-run",
        *(f"--disable-{name}" for name in disabled_features),
    ]
    command += ["--no-sandbox"] * (os.geteuid() == 0) + [f"--user-data-dir={tmp_path}/profile", "--no-proxy-server"]
    command += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--window-size=920,1000"]
    command += [f"--screenshot={screenshot}", "--dump-dom", url]
    page = subprocess.run(command, capture_output=True, text=True, check=True, timeout=90).stdout
    assert "<title>truesync: 1 of 4 sources in sync, " in page and "of 1 target up to date</title>" in page
    assert "<script" not in page and "&lt;script&gt;" in page
    assert "truesync sync --name wiki --allow-deletes 42" in page
    assert page.count("<rect") >= 16
