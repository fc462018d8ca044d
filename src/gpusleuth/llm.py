"""The optional model client. Nothing is sent until `ask` or `converse` is called."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from gpusleuth import tools as programs
from gpusleuth.errors import CommandFailed
from gpusleuth.records import Record

_MAX_TOKENS = 16_000
_TIMEOUT_SECONDS = 300
_LAST_TURN = "That was your last use of the tools. Give your answer now."


class ModelFailed(CommandFailed):
    """No usable answer came. The message never holds an address, a key or the server's words."""


class ToolRefused(Exception):
    """Raised by a tool, and shown to the model so that it can try something else."""


@dataclass(frozen=True)
class Tool:
    """`run` receives the model's arguments as an instance of `arguments`."""

    name: str
    description: str
    arguments: type[Record]
    run: Callable[[Any], str]


class _Block(Record, frozen=True):
    type: str
    text: str = ""
    id: str = ""
    name: str = ""
    input: Any = None


class _Reply(Record, frozen=True):
    content: list[_Block]
    stop_reason: str | None = None

    @property
    def text(self) -> str:
        return "".join(block.text for block in self.content if block.type == "text")


class Model:
    """What is left as None comes from the `anthropic` package's own environment variables."""

    def __init__(
        self, name: str, *, base_url: str | None = None, api_key: str | None = None
    ) -> None:
        self.name = name
        self._anthropic = programs.import_extra("anthropic", "agent")
        self._settings = {"base_url": base_url, "api_key": api_key, "timeout": _TIMEOUT_SECONDS}

    def ask(self, prompt: str, *, system: str = "") -> str:
        """One prompt, one answer."""
        return self.converse(prompt, system=system, tools=(), turns=1)

    def converse(self, prompt: str, *, system: str, tools: Sequence[Tool], turns: int) -> str:
        """Run the model's tool calls until it answers, in at most `turns` requests."""
        messages: list[dict[str, Any]] = [{"role": "user", "content": prompt}]
        options = {"system": system, "tools": [_declaration(tool) for tool in tools]}
        for turns_left in reversed(range(turns)):
            choice = {"tool_choice": {"type": "none"}} if tools and not turns_left else {}
            reply, content = self._send(
                messages, **{k: v for k, v in options.items() if v}, **choice
            )
            calls = [block for block in reply.content if block.type == "tool_use"]
            if reply.stop_reason in ("max_tokens", "refusal"):
                raise ModelFailed(f"its answer was cut short ({reply.stop_reason}).")
            if not calls:
                return reply.text
            results = [_run(call, tools) for call in calls]
            warning = [{"type": "text", "text": _LAST_TURN}] if turns_left == 1 else []
            messages.append({"role": "assistant", "content": content})
            messages.append({"role": "user", "content": results + warning})
        raise ModelFailed(f"it gave no answer within its budget of {turns} turns.")

    def _send(self, messages: list[dict[str, Any]], **options: Any) -> tuple[_Reply, object]:
        """The reply, and its content as it came, to be sent back in the next turn."""
        anthropic = self._anthropic
        try:
            with anthropic.Anthropic(**self._settings) as client:
                response = client.messages.with_raw_response.create(
                    model=self.name, max_tokens=_MAX_TOKENS, messages=messages, **options
                )
                body = msgspec.json.decode(response.http_response.content)
            return msgspec.convert(body, _Reply), body["content"]
        except anthropic.APIStatusError as error:
            raise ModelFailed(f"the server answered with status {error.status_code}.") from None
        except anthropic.APIConnectionError:
            raise ModelFailed(
                "the server could not be reached, or did not answer in time."
            ) from None
        except msgspec.DecodeError:
            raise ModelFailed("the server's reply was not a message.") from None
        except Exception as error:
            # The client has no one type for a missing key, a bad address and their like.
            reason = (
                f"the client could not start ({type(error).__name__}); check the key and address."
            )
            raise ModelFailed(reason) from None


def _declaration(tool: Tool) -> dict[str, Any]:
    _, definitions = msgspec.json.schema_components([tool.arguments])
    schema = definitions[tool.arguments.__name__]
    return {"name": tool.name, "description": tool.description, "input_schema": schema}


def _run(call: _Block, tools: Sequence[Tool]) -> dict[str, Any]:
    result = {"type": "tool_result", "tool_use_id": call.id}
    tool = next((tool for tool in tools if tool.name == call.name), None)
    try:
        if tool is None:
            raise ToolRefused("There is no such tool.")
        return {**result, "content": tool.run(msgspec.convert(call.input, tool.arguments))}
    except (ToolRefused, msgspec.ValidationError) as error:
        return {**result, "content": str(error), "is_error": True}
