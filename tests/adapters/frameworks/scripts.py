"""One script, played by a model of each framework, and an agent of each framework that has plain functions as tools."""

import json
from typing import Any

import agents
import pydantic_ai
from agents.testing import assistant_message, function_call
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic_ai.messages import ModelResponse, RetryPromptPart, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel

agents.set_tracing_disabled(True)


def call(tool, **arguments):
    return tool, arguments


class Script:
    """Each turn is a call or a list of calls. After the last, the model answers "done".

    The turn is chosen by the results in the history, so the script carries on in another process.
    """

    def __init__(self, *turns, repeat_ids=False):
        self.turns = [turn if isinstance(turn, list) else [turn] for turn in turns]
        self.repeat_ids = repeat_ids
        self.heard = []  # the tool results in the latest request to the model
        self.asked = 0

    def reply(self, results):
        self.heard = [str(result) for result in results]
        self.asked += 1
        answered = 0
        for turn in self.turns:
            if answered == len(results):
                first = 0 if self.repeat_ids else answered
                return [(f"call-{number}", *call) for number, call in enumerate(turn, first)]
            answered += len(turn)
        return []


class OpenAIModel(agents.Model):
    def __init__(self, script):
        self.script = script

    async def get_response(self, system_instructions, input, *args, **kwargs):
        calls = self.script.reply([item["output"] for item in input if item.get("type") == "function_call_output"])
        output = [function_call(tool, json.dumps(arguments), call_id=id) for id, tool, arguments in calls]
        return agents.ModelResponse(output or [assistant_message("done")], agents.Usage(), None)

    def stream_response(self, *args, **kwargs):
        raise NotImplementedError


class LangChainModel(BaseChatModel):
    script: Any
    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self.bind(tools=[tool for tool in tools if isinstance(tool, dict)])

    def _generate(self, messages, *args, **kwargs):
        calls = self.script.reply([message.content for message in messages if isinstance(message, ToolMessage)])
        tool_calls = [{"id": id, "name": tool, "args": arguments} for id, tool, arguments in calls]
        message = AIMessage("" if calls else "done", tool_calls=tool_calls)
        return ChatResult(generations=[ChatGeneration(message=message)])


def pydantic_model(script):
    async def reply(messages, info):
        parts = [part for message in messages for part in message.parts]
        calls = script.reply([part.content for part in parts if isinstance(part, ToolReturnPart | RetryPromptPart)])
        return ModelResponse([ToolCallPart(tool, arguments, id) for id, tool, arguments in calls] or [TextPart("done")])

    return FunctionModel(reply)


def openai_agent(script, tools=(), name="clerk", **options):
    tools = [agents.function_tool(tool) if callable(tool) else tool for tool in tools]
    return agents.Agent(name=name, model=OpenAIModel(script), tools=tools, **options)


def langchain_agent(script, tools=(), name="clerk", **options):
    return create_agent(LangChainModel(script=script), list(tools), name=name, **options)


def pydantic_agent(script, tools=(), name="clerk", **options):
    return pydantic_ai.Agent(pydantic_model(script), name=name, tools=list(tools), **options)
