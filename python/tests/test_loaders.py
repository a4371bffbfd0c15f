from pathlib import Path

import pytest
from helpers import get_bodies, get_counts
from langchain_community.document_loaders import CSVLoader, DirectoryLoader, TextLoader
from langchain_core.documents import Document
from llama_index.core import SimpleDirectoryReader

LOADERS = {
    "TextLoader": lambda source_directory: [
        document for path in source_directory.iterdir() for document in TextLoader(path).load()
    ],
    "DirectoryLoader": lambda source_directory: DirectoryLoader(
        str(source_directory), loader_cls=TextLoader
    ).lazy_load(),
    "SimpleDirectoryReader": lambda source_directory: SimpleDirectoryReader(source_directory).load_data(),
    "filename_as_id": lambda source_directory: SimpleDirectoryReader(source_directory, filename_as_id=True).load_data(),
}


@pytest.mark.parametrize("load", LOADERS.values(), ids=LOADERS)
def test_loader_changes_are_synced(mirror, source_directory, load):
    assert get_counts(mirror.sync(load(source_directory), name="wiki")) == {"added": 2}
    assert get_counts(mirror.sync(load(source_directory), name="wiki")) == {"unchanged": 2}
    (source_directory / "a.txt").write_text("altered")
    (source_directory / "b.md").unlink()
    assert get_counts(mirror.sync(load(source_directory), name="wiki")) == {"updated": 1, "deleted": 1}
    assert get_bodies(mirror) == {str(source_directory / "a.txt"): "altered"}


@pytest.mark.parametrize(("id_field", "expected"), [(None, ["faq.csv#row=0", "faq.csv#row=1"]), ("key", ["x", "y"])])
def test_csv_rows(mirror, id_field, expected):
    Path("faq.csv").write_text("key,answer\nx,yes\ny,no\n")
    loader = CSVLoader("faq.csv", metadata_columns=["key"])
    mirror.sync(loader.lazy_load(), name="wiki", id_field=id_field)
    assert get_counts(mirror.sync(loader.load(), name="wiki", id_field=id_field)) == {"unchanged": 2}
    assert list(get_bodies(mirror)) == expected


def test_an_explicit_id_takes_precedence_and_parts_are_numbered(mirror):
    parts = [
        Document(text, id=explicit_id, metadata={"source": "f"})
        for text, explicit_id in [("1", None), ("2", None), ("3", "own")]
    ]
    mirror.sync(parts, name="wiki")
    assert get_bodies(mirror) == {"f": "1", "f#2": "2", "own": "3"}


def test_title_and_acl_come_from_metadata(mirror):
    mirror.sync([Document("x", id="a", metadata={"title": "T", "acl": {"visibility": "public"}})], name="wiki")
    document = mirror.get("wiki", "a")
    assert (document.title, document.acl.visibility, document.metadata) == ("T", "public", {"title": "T"})
