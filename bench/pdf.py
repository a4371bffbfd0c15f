"""Times `truesync sync` on PDFs: beside pdf-inspector, and for each page of a short and a long file.

Needs pdftotext, and `pip install pdf-inspector pypdf`. OCR is off, as pdf-inspector has none.
"""

import argparse
import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
import unicodedata
from collections import Counter
from pathlib import Path

from pypdf import PdfReader, PdfWriter

# One process for each core, each of which converts files to Markdown.
INSPECTOR_SCRIPT = """
import sys, multiprocessing, pdf_inspector
def convert_file(path):
    try:
        pdf_inspector.process_pdf(path)
    except Exception:
        pass
with multiprocessing.get_context("fork").Pool() as pool:
    pool.map(convert_file, sys.argv[1:], chunksize=1)
"""
SHORT_PAGE_COUNT = 20
COPY_COUNT = 30


def count_words(text: str) -> Counter[str]:
    return Counter(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).lower()))


def time_command(*command: str | Path) -> float:
    started = time.perf_counter()
    subprocess.run(command, capture_output=True, check=False, env={})
    return time.perf_counter() - started


def sync_directory(binary: Path, directory: Path) -> tuple[float, dict[str, str]]:
    """Returns the seconds of a first load, and the bodies by id."""
    with tempfile.TemporaryDirectory() as temp_directory:
        database = f"{temp_directory}/db"
        seconds = time_command(binary.resolve(), "sync", directory, "--include", "*.pdf", "--db", database)
        return seconds, dict(sqlite3.connect(database).execute("SELECT external_id, body FROM documents"))


def compare_with_inspector(binary: Path, directory: Path, round_count: int) -> None:
    files = sorted(directory.rglob("*.pdf"))
    own_times, ratios = [], []
    for _ in range(round_count):
        seconds, bodies = sync_directory(binary, directory)
        own_times.append(seconds)
        ratios.append(time_command(sys.executable, "-c", INSPECTOR_SCRIPT, *files) / seconds)
    matched_count = expected_count = 0
    for file in files:
        text = subprocess.run(["pdftotext", file, "-"], capture_output=True, check=False).stdout
        expected = count_words(text.decode(errors="replace"))
        matched_count += (expected & count_words(bodies.get(str(file.relative_to(directory)), ""))).total()
        expected_count += expected.total()
    print(f"{len(files)} files in {statistics.median(own_times):.2f} s, ", end="")
    print(f"with {matched_count / expected_count:.1%} of pdftotext's words")
    print(f"pdf-inspector takes {statistics.median(ratios):.2f} x as long ({min(ratios):.2f} to {max(ratios):.2f})")


def write_copies(source: Path, path: Path, copy_count: int) -> None:
    reader, writer = PdfReader(source), PdfWriter()
    middle = max(0, len(reader.pages) - SHORT_PAGE_COUNT) // 2
    for _ in range(copy_count):
        for page in reader.pages[middle : middle + SHORT_PAGE_COUNT]:
            writer.add_page(page)
    writer.write(path)


def compare_lengths(binary: Path, source: Path, round_count: int) -> None:
    """Syncs the same pages as many short files and as one long file."""
    with tempfile.TemporaryDirectory() as temp_directory:
        short_directory, long_directory = Path(temp_directory, "short"), Path(temp_directory, "long")
        short_directory.mkdir()
        long_directory.mkdir()
        for index in range(COPY_COUNT):
            write_copies(source, short_directory / f"{index}.pdf", 1)
        write_copies(source, long_directory / "all.pdf", COPY_COUNT)
        ratios = [
            sync_directory(binary, long_directory)[0] / sync_directory(binary, short_directory)[0]
            for _ in range(round_count)
        ]
    print(f"a page of a {SHORT_PAGE_COUNT * COPY_COUNT}-page file takes {statistics.median(ratios):.2f} x as long")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="a directory to compare on, or one file to make short and long ones of")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--binary", type=Path, default=Path("target/release/truesync"))
    arguments = parser.parse_args()
    compare = compare_with_inspector if arguments.path.is_dir() else compare_lengths
    compare(arguments.binary, arguments.path, arguments.rounds)


if __name__ == "__main__":
    main()
