"""Its pause is a snapshot of the run. The model is a bare one, as the SDK's own test model copies each request."""

import json

from agents import Agent, Model, ModelResponse, Runner, RunState, Usage, function_tool
from agents.testing import assistant_message, function_call

from benchmarks.agents.work import ANSWER, TASK, Contender, Table


class Scripted(Model):
    def __init__(self, next_payment):
        self.next_payment = next_payment

    async def get_response(self, system_instructions, input, *_, **__):
        payment = self.next_payment(len(input))
        item = function_call("pay", payment, call_id=f"call{len(input)}") if payment else assistant_message(ANSWER)
        return ModelResponse([item], Usage(), None)

    def stream_response(self, *_, **__):
        raise NotImplementedError


class OpenAIAgents(Contender):
    def open(self, file, pay):
        self.table = Table(file)
        tool = function_tool(pay, needs_approval=True)
        self.agent = Agent(name="agent", model=Scripted(self.next_payment), tools=[tool])

    async def store_earlier(self, conversation):
        items = [{"role": ("user", "assistant")[number % 2], "content": text} for number, text in enumerate(self.texts)]
        self.table.append(conversation, json.dumps(items))

    async def start(self, conversation):
        items = [*json.loads(self.table.read(conversation)[0]), {"role": "user", "content": TASK}]
        self.store(conversation, await Runner.run(self.agent, items, max_turns=100))

    async def approve(self, conversation):
        state = await RunState.from_string(self.agent, self.table.read(conversation, last=True)[0])
        state.approve(state.get_interruptions()[0])
        return self.store(conversation, await Runner.run(self.agent, state, max_turns=100))

    def store(self, conversation, result):
        if result.interruptions:
            self.table.append(conversation, result.to_state().to_string())
        else:
            self.table.append(conversation, json.dumps(result.to_input_list()[len(self.texts) :]))
        return result.final_output
