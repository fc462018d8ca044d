"""The two protocols that a model's server may speak, each through its official client."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from gpusleuth import tools as programs
from gpusleuth.errors import InputError
from gpusleuth.records import Record

Message = dict[str, Any]


@dataclass(frozen=True)
class Tool:
    """`run` receives the model's arguments as an instance of `arguments`."""

    name: str
    description: str
    arguments: type[Record]
    run: Callable[[Any], str]

    @property
    def schema(self) -> dict[str, Any]:
        _, definitions = msgspec.json.schema_components([self.arguments])
        return dict(definitions[self.arguments.__name__])


@dataclass(frozen=True)
class Call:
    id: str
    tool: str
    arguments: bytes


@dataclass(frozen=True)
class Result:
    call: Call
    text: str
    is_error: bool


@dataclass(frozen=True)
class Reply:
    text: str
    calls: list[Call]
    is_whole: bool
    #: As it came, to be sent back in the next turn.
    message: Message


@dataclass(frozen=True)
class Request:
    model: str
    system: str
    messages: list[Message]
    tools: Sequence[Tool]
    may_use_tools: bool
    max_tokens: int


class _Block(Record, frozen=True):
    type: str
    text: str = ""
    id: str = ""
    name: str = ""
    input: Any = None


class Anthropic:
    """The Messages API."""

    package = "anthropic"

    class _Body(Record, frozen=True):
        content: list[_Block]
        stop_reason: str | None = None

    def __init__(self, url: str | None, key: str | None) -> None:
        self.sdk = programs.import_extra(self.package, "agent")
        url = url or os.environ.get("ANTHROPIC_BASE_URL")
        self._settings = {"base_url": url and _without_version(url), "api_key": key}

    def send(self, request: Request, timeout: float) -> Reply:
        tools = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
            for tool in request.tools
        ]
        choice = {"type": "none"} if tools and not request.may_use_tools else None
        options = {"system": request.system, "tools": tools, "tool_choice": choice}
        with self.sdk.Anthropic(**self._settings, timeout=timeout) as client:
            response = client.messages.with_raw_response.create(
                model=request.model,
                max_tokens=request.max_tokens,
                messages=request.messages,
                **{name: value for name, value in options.items() if value},
            )
            raw = msgspec.json.decode(response.http_response.content)
        body = msgspec.convert(raw, self._Body)
        uses = (block for block in body.content if block.type == "tool_use")
        return Reply(
            text="".join(block.text for block in body.content if block.type == "text"),
            calls=[Call(use.id, use.name, msgspec.json.encode(use.input)) for use in uses],
            is_whole=body.stop_reason in (None, "end_turn", "tool_use", "stop_sequence"),
            message={"role": "assistant", "content": raw["content"]},
        )

    def answers(self, results: list[Result], remark: str) -> list[Message]:
        blocks = [
            {"type": "tool_result", "tool_use_id": each.call.id, "content": each.text}
            | ({"is_error": True} if each.is_error else {})
            for each in results
        ]
        remarks = [{"type": "text", "text": remark}] if remark else []
        return [{"role": "user", "content": [*blocks, *remarks]}]


class _FunctionCall(Record, frozen=True):
    name: str
    arguments: str = "{}"


class _ToolCall(Record, frozen=True):
    function: _FunctionCall
    id: str = ""
    type: str = "function"


class _Said(Record, frozen=True):
    role: str = "assistant"
    content: str | None = None
    tool_calls: list[_ToolCall] | None = None


class _Choice(Record, frozen=True):
    message: _Said
    finish_reason: str | None = None


class OpenAi:
    """The Chat Completions API, as vLLM, llama.cpp and Ollama serve it."""

    package = "openai"

    class _Body(Record, frozen=True):
        choices: tuple[_Choice]

    def __init__(self, url: str | None, key: str | None) -> None:
        self.sdk = programs.import_extra(self.package, "agent")
        url = url or os.environ.get("OPENAI_BASE_URL")
        if not url:
            remedy = "Pass --model-url, or set OPENAI_BASE_URL."
            raise InputError("The address of the OpenAI-compatible server is missing.", remedy)
        # The client insists on a key, which a local server does not read.
        key = key or os.environ.get("OPENAI_API_KEY") or "none"
        self._settings = {"base_url": f"{_without_version(url)}/v1", "api_key": key}

    def send(self, request: Request, timeout: float) -> Reply:
        tools = [
            {
                "type": "function",
                "function": {"name": t.name, "description": t.description, "parameters": t.schema},
            }
            for t in request.tools
        ]
        choice = "none" if tools and not request.may_use_tools else None
        options = {"tools": tools, "tool_choice": choice}
        system = [{"role": "system", "content": request.system}] if request.system else []
        # A server that was too slow would only start the same reply again.
        with self.sdk.OpenAI(**self._settings, timeout=timeout, max_retries=0) as client:
            response = client.chat.completions.with_raw_response.create(
                model=request.model,
                max_tokens=request.max_tokens,
                messages=[*system, *request.messages],
                **{name: value for name, value in options.items() if value},
            )
            (first,) = msgspec.json.decode(response.http_response.content, type=self._Body).choices
        uses = first.message.tool_calls or []
        return Reply(
            text=first.message.content or "",
            calls=[Call(u.id, u.function.name, u.function.arguments.encode()) for u in uses],
            is_whole=first.finish_reason in (None, "stop", "tool_calls"),
            message=msgspec.to_builtins(first.message),
        )

    def answers(self, results: list[Result], remark: str) -> list[Message]:
        texts = [each.text for each in results]
        # Some chat templates refuse a user's message right after a tool's.
        texts[-1] = f"{texts[-1]}\n\n{remark}".strip()
        return [
            {"role": "tool", "tool_call_id": each.call.id, "content": text}
            for each, text in zip(results, texts, strict=True)
        ]


def _without_version(url: str) -> str:
    return url.rstrip("/").removesuffix("/v1")
