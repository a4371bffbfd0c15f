"""LangChain's `index()` with a full clean-up, into SQLite."""

from langchain_index import index_documents

from peers import job

index_documents(((name, body) for name, _, body in job.read_documents()), job.STATE)
