"""Times whole processes, and checks what they stored."""

import hashlib
import os
import statistics
import subprocess
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

# truesync re-reads any file that changed within two seconds of a scan.
MTIME_MARGIN_SECONDS = 3


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mib: float
    watched_mib: float = 0


def measure_command(command: Sequence[str | Path], watched: Path | None = None) -> Cost:
    """Times `command` and samples the size of `watched`. Uses GNU time: a fork would inherit this process's RSS."""
    sizes, finished = [0], threading.Event()

    def sample_file_size() -> None:
        while watched and not finished.wait(0.05):
            with suppress(OSError):
                sizes.append(watched.stat().st_size)

    os.sync()
    threading.Thread(target=sample_file_size).start()
    started = time.perf_counter()
    result = subprocess.run(
        ["time", "-f", "%M", *command], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=False
    )
    seconds = time.perf_counter() - started
    finished.set()
    if result.returncode != 0:
        raise SystemExit(f"{command[0]} failed: {result.stderr[-2000:]}")
    return Cost(seconds, int(result.stderr.split()[-1]) / 1024, max(sizes) / 2**20)


def aggregate_costs(costs: Sequence[Cost]) -> Cost:
    """Returns the median time and the maximum peak sizes of `costs`."""
    seconds = statistics.median(cost.seconds for cost in costs)
    return Cost(seconds, max(cost.peak_mib for cost in costs), max(cost.watched_mib for cost in costs))


def compute_checksum(documents: Iterable[tuple[str, str]]) -> int:
    """Returns an order-independent checksum of the (id, body) pairs in `documents`."""
    digests = (hashlib.blake2b(f"{name}\0{body}".encode(), digest_size=16) for name, body in documents)
    return sum(int.from_bytes(digest.digest(), "big") for digest in digests)
