"""The SDK's own client, on a real `gpusleuth mcp`, for tests that are plain functions."""

import contextlib
import functools
import json
import os
import sys
from dataclasses import dataclass

from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp import Client, StdioServerParameters


@dataclass
class Connection:
    portal: BlockingPortal
    client: Client

    def tools(self):
        return {tool.name: tool for tool in self.portal.call(self.client.list_tools).tools}

    def begin(self, tool, arguments, **options):
        """A future, whose `cancel` cancels the request."""
        sent = json.loads(json.dumps(arguments, default=str))
        call = functools.partial(self.client.call_tool, tool, sent, **options)
        return self.portal.start_task_soon(call)

    def call(self, tool, **arguments):
        """The client holds the answer against the tool's output schema."""
        result = self.begin(tool, arguments).result()
        assert not result.is_error, result.content[0].text
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    def refusal(self, tool, **arguments):
        result = self.begin(tool, arguments).result()
        assert result.is_error, result.content[0].text
        return result.content[0].text


@contextlib.contextmanager
def connect(*flags, home, **options):
    server = StdioServerParameters(
        command=sys.executable,
        args=["-m", "gpusleuth", "mcp", *flags],
        env={**os.environ, "GPUSLEUTH_HOME": str(home)},
    )
    client = Client(server, read_timeout_seconds=300, **options)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client):
        yield Connection(portal, client)
