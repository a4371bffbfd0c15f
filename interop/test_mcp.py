"""The official MCP client, which validates each result against the tool's output schema."""

import asyncio
import json
import os
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters


@pytest.mark.parametrize("launcher", ["binary", "module"])
@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_client_searches_and_reads_as_one_caller(run_truesync, binary_path, launcher, mode):
    def make_record(external_id, group):
        acl = {"visibility": "restricted", "principals": [{"kind": "group", "identifier": group}]}
        return {"id": external_id, "title": external_id, "body": f"The budget of {group}.", "acl": acl}

    Path("feed.jsonl").write_text(f"{json.dumps(make_record('tools', 'eng'))}\n{json.dumps(make_record('pay', 'hr'))}")
    run_truesync("sync", "feed.jsonl")
    command, *arguments = [str(binary_path)] if launcher == "binary" else [sys.executable, "-m", "truesync"]
    server = StdioServerParameters(command=command, args=[*arguments, "mcp", "--as", "group:eng"], env=dict(os.environ))

    async def run_session():
        async with Client(server, mode=mode) as client:
            tools = (await client.list_tools()).tools
            assert [tool.name for tool in tools] == ["search", "get_document"]
            assert all(tool.description and tool.output_schema and tool.annotations.read_only_hint for tool in tools)

            result = await client.call_tool("search", {"query": "budget"})
            assert json.loads(result.content[0].text) == result.structured_content
            (hit,) = result.structured_content["results"]
            readable, forbidden, missing = [
                await client.call_tool("get_document", {"source_id": hit["source_id"], "external_id": external_id})
                for external_id in (hit["external_id"], "pay", "missing")
            ]
            assert readable.structured_content["body"] == "The budget of eng."
            assert forbidden.is_error and forbidden == missing

    asyncio.run(run_session())
