"""A conversation with a model. Nothing is sent until `ask` or `converse` is called."""

import os
from collections.abc import Sequence
from typing import Literal

import msgspec

from gpusleuth.errors import CommandFailed, InputError
from gpusleuth.llm.protocols import Anthropic, Call, Message, OpenAi, Reply, Request, Result, Tool

Api = Literal["anthropic", "openai"]

DEFAULT_CONTEXT = 128_000
_SMALLEST_CONTEXT = 2048
#: Source code takes more tokens than prose does.
_CHARACTERS_PER_TOKEN = 3
_LONGEST_REPLY = 16_000
#: What a model on a team's own machine may be as slow as, in tokens a second.
_SLOWEST_WRITING = 4
_SLOWEST_READING = 40
_QUEUEING_SECONDS = 300
_HINTS = {
    400: " Check the size of its context, and that it has tool calls switched on.",
    404: " Check the model's name, the address and the protocol.",
}
_LAST_TURN = "That was your last use of the tools. Give your answer now."


class ModelFailed(CommandFailed):
    """No usable answer came. The message never holds an address, a key or the server's words."""


class ToolRefused(Exception):
    """Raised by a tool, and shown to the model so that it can try something else."""


def _likely_api(url: str | None, key: str | None) -> Api:
    """A server of one's own, with no key for Anthropic, is taken to be OpenAI-compatible."""
    has_key = key or os.environ.get("ANTHROPIC_API_KEY") or os.environ.get("ANTHROPIC_AUTH_TOKEN")
    return "openai" if (url or os.environ.get("OPENAI_BASE_URL")) and not has_key else "anthropic"


class Model:
    """What is left as None comes from the client's own environment variables."""

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        api: Api | None = None,
        context: int = DEFAULT_CONTEXT,
    ) -> None:
        if context < _SMALLEST_CONTEXT:
            raise InputError(f"A model's context must have at least {_SMALLEST_CONTEXT:,} tokens.")
        self.name = name
        protocol = OpenAi if (api or _likely_api(base_url, api_key)) == "openai" else Anthropic
        self._protocol: Anthropic | OpenAi = protocol(base_url, api_key)
        #: A key for Anthropic may be set for other uses, so an unnamed protocol is only a guess.
        self._second_guess = base_url if api is None and protocol is Anthropic else None
        self._reply_tokens = min(_LONGEST_REPLY, context // 4)
        #: How many characters a request may hold.
        self.room = (context - self._reply_tokens) * _CHARACTERS_PER_TOKEN

    def ask(self, prompt: str, *, system: str = "") -> str:
        """One prompt, one answer."""
        return self.converse(prompt, system=system, tools=(), turns=1)

    def converse(self, prompt: str, *, system: str, tools: Sequence[Tool], turns: int) -> str:
        """Run the model's tool calls until it answers, in at most `turns` requests."""
        messages: list[Message] = [{"role": "user", "content": prompt}]
        used = len(system) + len(prompt)
        is_last = turns == 1
        for turns_left in reversed(range(turns)):
            request = Request(self.name, system, messages, tools, not is_last, self._reply_tokens)
            reply = self._send(request, used)
            if not reply.is_whole:
                raise ModelFailed("its answer was cut short.")
            if not reply.calls:
                return reply.text
            used += len(msgspec.json.encode(reply.message))
            share = max(self.room - used, 0) // (len(reply.calls) + 1)
            results = [_run(call, tools, share) for call in reply.calls]
            used += sum(len(result.text) for result in results)
            is_last = turns_left == 1 or self.room - used < self.room // 20
            messages += [reply.message, *self._protocol.answers(results, _LAST_TURN * is_last)]
        raise ModelFailed(f"it gave no answer within its budget of {turns} turns.")

    def _send(self, request: Request, characters: int) -> Reply:
        sdk = self._protocol.sdk
        reading = characters / _CHARACTERS_PER_TOKEN / _SLOWEST_READING
        try:
            return self._protocol.send(
                request, _QUEUEING_SECONDS + reading + request.max_tokens / _SLOWEST_WRITING
            )
        except sdk.APIStatusError as error:
            if error.status_code == 404 and self._second_guess and len(request.messages) == 1:
                self._protocol, self._second_guess = OpenAi(self._second_guess, None), None
                return self._send(request, characters)
            hint = _HINTS.get(error.status_code, "")
            status = f"status {error.status_code} to the {self._protocol.package} protocol"
            raise ModelFailed(f"the server answered with {status}.{hint}") from None
        except sdk.APIConnectionError:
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


def _run(call: Call, tools: Sequence[Tool], room: int) -> Result:
    tool = next((tool for tool in tools if tool.name == call.tool), None)
    try:
        if tool is None:
            raise ToolRefused("There is no such tool.")
        text = tool.run(msgspec.json.decode(call.arguments, type=tool.arguments))
    except (ToolRefused, msgspec.DecodeError) as error:
        return Result(call, str(error), is_error=True)
    return Result(call, text if len(text) <= room else f"{text[:room]}\n(cut)", is_error=False)
