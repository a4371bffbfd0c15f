"""The baseline for a first load: bare_insert.py SOURCE DATABASE reads and inserts without comparing."""

import sqlite3
import sys
from pathlib import Path

import corpus

if __name__ == "__main__":
    database = sqlite3.connect(sys.argv[2])
    database.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE documents (id TEXT PRIMARY KEY, body TEXT)"
    )
    with database:
        database.executemany("INSERT INTO documents VALUES (?, ?)", corpus.read_documents(Path(sys.argv[1])))
    database.close()
