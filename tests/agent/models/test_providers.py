"""Both providers, through their real SDKs, against the strict local server."""

import msgspec
import pytest

from sayso.agent.models import Delta, ToolSpec
from sayso.agent.models.scripted import call
from sayso.records.errors import ModelError
from sayso.records.messages import Message, ModelMessage, ToolCall, ToolResult, Usage, UserMessage
from tests.providers import KINDS, Provider, Refused, check, chunk

HELLO = UserMessage("Hello")
PAY = ToolSpec("pay", "Pay someone.", {"type": "object", "properties": {"to": {"type": "string"}}})
THOUGHTFUL = ModelMessage("I will pay.", (ToolCall("c1", "pay", '{"to":"ACME"}'),), "The invoice is due.")

both = pytest.mark.parametrize("kind", KINDS)


async def ask(model, *messages, instructions="Be brief."):
    """The model's reply, as it comes back from storage."""
    items = [item async for item in model.stream(instructions, messages or [HELLO], [PAY])]
    return msgspec.json.decode(msgspec.json.encode(items[-1]), type=Message)


async def failure(model):
    with pytest.raises(ModelError) as raised:
        await ask(model)
    assert str(raised.value).isprintable()
    return str(raised.value)


@both
async def test_reasoning_and_text_stream_before_the_whole_message(kind):
    with Provider(kind, msgspec.structs.replace(THOUGHTFUL, usage=Usage(1234))) as provider:
        *deltas, message = [item async for item in provider.model().stream("Be brief.", [HELLO], [PAY])]
    assert len(deltas) > 2 and all(isinstance(delta, Delta) for delta in deltas)
    assert "".join(d.text for d in deltas if d.reasoning) == message.reasoning == THOUGHTFUL.reasoning
    assert "".join(d.text for d in deltas if not d.reasoning) == message.text == THOUGHTFUL.text
    assert message.calls == THOUGHTFUL.calls
    assert message.usage.input_tokens == 1234 and message.usage.output_tokens > 0


@both
async def test_reasoning_goes_back_only_to_the_model_that_gave_it(kind):
    with Provider(kind, THOUGHTFUL, "Paid.") as provider:
        history = [HELLO, await ask(provider.model()), ToolResult("c1", "ok")]
        await ask(provider.model(), *history)
        await ask(provider.model("another"), *history)
    assert [asked[1].reasoning for asked in provider.asked[1:]] == [THOUGHTFUL.reasoning, ""]


@pytest.mark.parametrize("kinds", [KINDS, KINDS[::-1]])
async def test_a_conversation_moves_between_providers(kinds):
    odd = ModelMessage("", (ToolCall("functions.pay:0" + "x" * 40, "pay", "{}"),), "Hm.")
    with Provider(kinds[0], odd) as first, Provider(kinds[1], odd, "Paid.") as second:
        reply = await ask(first.model())
        assert (await ask(second.model(), HELLO, reply, ToolResult(reply.calls[0].id, "ok"))).text == "Paid."


async def test_signed_thinking_is_left_out_once_the_prompt_before_it_has_changed():
    again = ModelMessage("", (ToolCall("c2", "pay", "{}"),), "Once more.")
    with Provider("anthropic", THOUGHTFUL, again, "Paid.") as provider:
        model = provider.model()
        history = [UserMessage("A summary"), await ask(model), ToolResult("c1", "ok")]
        history += [await ask(model, *history), ToolResult("c2", "ok")]
        await ask(model, *history)
        await ask(model, *history, instructions="Be thorough.")
    thoughts = [[m.reasoning for m in asked if isinstance(m, ModelMessage)] for asked in provider.asked[2:]]
    assert thoughts == [["", "Once more."], ["", ""]]


async def test_anthropic_is_asked_to_cache_the_instructions_and_the_history():
    with Provider("anthropic", THOUGHTFUL, "Paid.") as provider:
        await ask(provider.model(), HELLO, await ask(provider.model()), ToolResult("c1", "ok"))
    body = provider.requests[1]
    blocks = body["system"] + [block for turn in body["messages"] for block in turn["content"]]
    assert [block for block in blocks if "cache_control" in block] == [blocks[0], blocks[-1]]


@pytest.mark.parametrize(
    ("name", "thinking"),
    [
        ("claude-sonnet-4-6", "adaptive"),
        ("claude-opus-5", "adaptive"),
        ("claude-haiku-4-5-20251001", "enabled"),
        ("claude-sonnet-4-20250514", "enabled"),
        ("claude-3-5-haiku-latest", None),
        ("glm-5", None),
    ],
)
async def test_thinking_is_asked_for_in_the_form_that_the_model_takes(name, thinking):
    with Provider("anthropic", "Hi.") as provider:
        await ask(provider.model(name))
    assert provider.requests[0].get("thinking", {}).get("type") == thinking


@both
async def test_repeated_and_missing_ids_become_distinct(kind):
    reply = ModelMessage(calls=tuple(ToolCall(id, "pay", "") for id in ("a", "a", "", "")))
    with Provider(kind, reply, reply, "Done.") as provider:
        history = [HELLO]
        for _ in range(2):
            history.append(message := await ask(provider.model(), *history))
            assert len({c.id for c in message.calls} - {""}) == 4
            assert {c.arguments for c in message.calls} == {"{}"}
            history += [ToolResult(c.id, f"result {n}") for n, c in enumerate(message.calls)]
        await ask(provider.model(), *history)
    *_, message, one, two, three, four = provider.asked[-1]
    assert [result.call_id for result in (one, two, three, four)] == [c.id for c in message.calls]


@both
@pytest.mark.parametrize("arguments", ['{"to": "AC', "[1]", '{"to": NaN}', "[" * 5000])
async def test_a_malformed_call_reaches_the_loop_as_written_and_does_not_spoil_the_history(kind, arguments):
    with Provider(kind, ToolCall("c1", "no such.tool", arguments), "Sorry.") as provider:
        reply = await ask(provider.model())
        assert reply.calls[0].arguments == arguments
        assert (await ask(provider.model(), HELLO, reply, ToolResult("c1", "Bad JSON", True))).text == "Sorry."


def test_blank_and_doubled_messages_are_accepted():
    check(
        [HELLO, ModelMessage(" "), UserMessage(""), ModelMessage("\n", THOUGHTFUL.calls), ToolResult("c1", ""), HELLO]
    )


@pytest.mark.parametrize("rest", [[THOUGHTFUL], [THOUGHTFUL, HELLO], [ToolResult("c1", "ok")]])
def test_the_strict_provider_refuses_a_call_or_result_on_its_own(rest):
    with pytest.raises(Refused):
        check([HELLO, *rest])


@both
async def test_no_call_comes_out_of_a_reply_that_was_cut_off_or_broke_off(kind):
    with Provider(kind, [call("pay", to="A"), call("pay", to="B")]) as provider:
        provider.cut_off()
        assert "cut off at its token limit" in await failure(provider.model())
        provider.break_off()
        assert "broke off" in await failure(provider.model())
        assert len((await ask(provider.model())).calls) == 2


@both
async def test_text_that_was_cut_off_is_kept_and_marked(kind):
    with Provider(kind, "It was a dark and") as provider:
        provider.cut_off()
        text = (await ask(provider.model())).text
    assert text.startswith("It was a dark and") and "cut off" in text


@both
async def test_an_error_is_one_plain_line_with_a_remedy(kind):
    with Provider(kind) as provider:
        provider.fail(500, "Over\nloaded \x1b[2J" + "x" * 9000)
        line = await failure(provider.model())
        assert line.startswith(f"{kind}:scripted answered with error 500: Over loaded \\x1b[2J") and len(line) < 400
        provider.fail(400, "The prompt is too long")
        assert "SAYSO_CONTEXT_TOKENS" in await failure(provider.model())
        assert "SAYSO_MODEL" in await failure(provider.model(base_url=provider.url + "/wrong"))
        line = await failure(provider.model(api_key="sk-wrong-and-secret"))
        assert f"{kind.upper()}_API_KEY" in line and "sk-wrong" not in line


@both
async def test_a_lost_connection_names_the_host(kind):
    with Provider(kind) as provider:
        for _ in range(3):
            provider.hang_up()
        assert f"The connection to {kind}:scripted at 127.0.0.1 failed: " in await failure(provider.model())


@both
async def test_a_passing_error_is_retried(kind):
    with Provider(kind, "Hi.") as provider:
        provider.fail(429, retry=True)
        assert (await ask(provider.model())).text == "Hi."


@both
@pytest.mark.parametrize(
    ("events", "said"),
    [
        ([], "broke off"),
        (["{not json"], "failed"),
        ([{"type": "error", "error": {"message": "Overloaded"}}], "answered with an error: Overloaded."),
        ([{"choices": [7], "type": "content_block_start", "index": 0, "content_block": 7}], "failed"),
    ],
)
async def test_a_bad_stream_is_one_plain_line(kind, events, said):
    with Provider(kind) as provider:
        provider.send(*events)
        assert said in await failure(provider.model())


def piece(arguments, name=None, **fields):
    return chunk({"tool_calls": [{"function": {"name": name, "arguments": arguments}, **fields}]})


@pytest.mark.parametrize(
    "pieces",
    [
        [piece('{"n": 1}', "pay", index=0, id="a"), piece('{"n": 2}', "pay", index=0, id="b")],
        [piece('{"n": 1}', "pay"), piece('{"n": 2}', "pay")],
        [piece({"n": 1}, "pay", index=0), piece({"n": 2}, "pay", index=1)],
        [piece('{"n"', "pay", index=0), piece('{"n"', "pay", index=1), piece(": 1}", index=0), piece(": 2}", index=1)],
        [piece(part, "pay", index=n, id="a") for n in (1, 2) for part in ('{"n"', f": {n}}}", "")],
    ],
    ids=["one index", "no index or id", "objects", "interleaved", "name in each piece"],
)
async def test_calls_are_told_apart_however_a_compatible_server_numbers_them(pieces):
    with Provider("openai") as provider:
        provider.send(*pieces, chunk({}, "stop"))
        reply = await ask(provider.model())
    assert [(c.name, c.arguments) for c in reply.calls] == [("pay", '{"n": 1}'), ("pay", '{"n": 2}')]


@pytest.mark.parametrize("reason", ["content_filter", "error", "insufficient_system_resource"])
async def test_a_reply_that_the_server_gave_up_on_has_no_calls(reason):
    with Provider("openai") as provider:
        provider.send(piece("{}", "pay", index=0), chunk({}, reason))
        assert "openai:scripted" in await failure(provider.model())


async def test_other_servers_get_back_their_reasoning_field_and_signatures():
    details, extra = [{"type": "reasoning.encrypted", "data": "abc"}], {"google": {"thought_signature": "xyz"}}
    with Provider("openai", "", "Paid.") as provider:
        thought = chunk({"reasoning": "Hm.", "reasoning_details": details})
        provider.send(thought, piece("{}", "pay", id="c1", extra_content=extra), chunk({}, "tool_calls"))
        await ask(provider.model(), HELLO, await ask(provider.model()), ToolResult("c1", "ok"))
    sent = provider.requests[1]["messages"][2]
    assert (sent["reasoning"], sent["reasoning_details"]) == ("Hm.", details)
    assert sent["tool_calls"][0]["extra_content"] == extra


async def test_a_character_split_between_events_arrives_whole():
    with Provider("openai") as provider:
        provider.send(chunk({"content": "\ud83d"}), chunk({"content": "\ude00 \ud83d"}, "stop"))
        assert (await ask(provider.model())).text == "😀 \ufffd"
