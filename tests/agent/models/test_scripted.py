import pytest

from sayso.agent.models.scripted import ScriptedModel, call
from sayso.records.errors import ModelError
from sayso.records.messages import ModelMessage, ToolCall, UserMessage

HELLO = UserMessage("Hello")


async def test_a_reply_streams_its_text_and_numbers_its_calls():
    model = ScriptedModel([" Two  calls.\n", call("greet", name="Ada"), call("stop")])
    *deltas, message = [item async for item in model.stream("Be brief.", [HELLO], [])]
    assert "".join(delta.text for delta in deltas) == message.text == " Two  calls.\n"
    assert message.calls == (ToolCall("call_0_0", "greet", '{"name":"Ada"}'), ToolCall("call_0_1", "stop", "{}"))
    assert [(asked.instructions, asked.messages) for asked in model.asked] == [("Be brief.", (HELLO,))]


async def test_the_history_chooses_the_reply_so_that_a_new_model_carries_on():
    model = ScriptedModel("First.", lambda messages: f"You said {messages[-1].text}.")
    history = [HELLO, ModelMessage("First."), UserMessage("more")]
    assert [item async for item in model.stream("", history, [])][-1].text == "You said more."


async def test_a_script_that_has_run_out_says_so():
    with pytest.raises(ModelError, match="asked for reply 1"):
        await anext(ScriptedModel().stream("", [HELLO], []))
