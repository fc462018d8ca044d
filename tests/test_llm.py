import pytest
from model_stand_in import KEY, calls, says, serving

from gpusleuth.llm.model import Model, ModelFailed, ToolRefused
from gpusleuth.llm.protocols import Tool
from gpusleuth.records import Record


class Halve(Record, frozen=True):
    number: int


def halve(request):
    if request.number % 2:
        raise ToolRefused("odd")
    return str(request.number // 2)


TOOLS = [Tool("halve", "Halve an even number.", Halve, halve)]


def model(server, key=KEY):
    return Model("small", base_url=server.url, api_key=key)


def test_one_prompt_gets_one_answer(monkeypatch):
    with serving(monkeypatch, says("four")) as server:
        assert model(server).ask("2+2?", system="Be brief.") == "four"
    (request,) = server.requests
    assert (request["model"], request["system"]) == ("small", "Be brief.")
    assert request["messages"] == [{"role": "user", "content": "2+2?"}]
    assert "tools" not in request


def test_tool_results_and_refusals_go_back_to_the_model(monkeypatch):
    asked = calls(("halve", {"number": 8}), ("halve", {"number": 7}), ("halve", {}), ("rm", {}))
    with serving(monkeypatch, asked, says("done")) as server:
        assert model(server).converse("go", system="", tools=TOOLS, turns=5) == "done"
    results = server.tool_results()
    assert [result.get("is_error", False) for result in results] == [False, True, True, True]
    assert [result["content"] for result in results[:2]] == ["4", "odd"]
    assert server.requests[0]["tools"][0]["input_schema"]["required"] == ["number"]


def test_the_turn_budget_holds(monkeypatch):
    with (
        serving(monkeypatch, calls(("halve", {"number": 2}))) as server,
        pytest.raises(ModelFailed, match="3 turns"),
    ):
        model(server).converse("go", system="", tools=TOOLS, turns=3)
    assert [request.get("tool_choice") for request in server.requests] == [
        None,
        None,
        {"type": "none"},
    ]


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (500, "status 500"),
        (b"<html>gateway</html>", "not a message"),
        (b"[]", "not a message"),
        (says("half an ans", "max_tokens"), "cut short"),
        (says("half an ans", "model_context_window_exceeded"), "cut short"),
    ],
)
def test_a_failure_is_named_without_the_address(monkeypatch, reply, reason):
    with serving(monkeypatch, reply) as server, pytest.raises(ModelFailed, match=reason) as failed:
        model(server).ask("hello")
    assert "127.0.0.1" not in str(failed.value)


def test_the_given_key_is_the_one_sent(monkeypatch):
    with serving(monkeypatch, says("hi")) as server, pytest.raises(ModelFailed, match="401"):
        model(server, key="another").ask("hello")


@pytest.mark.parametrize("api", ["anthropic", "openai"])
@pytest.mark.parametrize("ending", ["", "/v1", "/v1/"])
def test_an_address_may_end_in_v1(monkeypatch, api, ending):
    with serving(monkeypatch, says("hi")) as server:
        assert Model("small", base_url=server.url + ending, api=api).ask("hello") == "hi"


def test_a_server_of_ones_own_needs_no_key_and_can_use_the_tools(monkeypatch):
    asked = calls(("halve", {"number": 8}), ("halve", {}))
    with serving(monkeypatch, asked, says("done"), says("half", "max_tokens")) as server:
        monkeypatch.delenv("ANTHROPIC_API_KEY")
        local = Model("small", base_url=server.url, context=8000)
        assert local.converse("go", system="Be brief.", tools=TOOLS, turns=2) == "done"
        with pytest.raises(ModelFailed, match="cut short"):
            local.ask("more")
    last = server.requests[1]
    assert [m["role"] for m in last["messages"]] == ["system", "user", "assistant", "tool", "tool"]
    assert (last["messages"][3]["content"], last["tool_choice"]) == ("4", "none")
    assert last["max_tokens"] == 2000


def test_a_server_without_the_messages_api_is_asked_in_the_other(monkeypatch):
    with serving(monkeypatch, says("hi")) as server:
        server.paths = ("/v1/chat/completions",)
        assert model(server).ask("hello") == "hi"


def test_tool_results_are_cut_to_fit_the_context(monkeypatch):
    wordy = [Tool("halve", "", Halve, lambda _: "x" * 50_000)]
    with serving(monkeypatch, calls(("halve", {"number": 2})), says("done")) as server:
        small = Model("small", base_url=server.url, context=4000)
        small.converse("go", system="", tools=wordy, turns=5)
    assert 1000 < len(server.tool_results()[0]["content"]) < small.room
