"""Its pause is the history. Only the new messages are stored, which is the cheaper of its two documented ways."""

from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, Tool
from pydantic_ai.messages import (
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
    UserPromptPart,
)
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage

from benchmarks.agents.work import ANSWER, TASK, Contender, Table


class PydanticAI(Contender):
    def open(self, file, pay):
        async def reply(messages, info):
            payment = self.next_payment(len(messages))
            part = ToolCallPart("pay", payment) if payment else TextPart(ANSWER)
            return ModelResponse([part], usage=RequestUsage(input_tokens=1))  # or it would estimate from the history

        self.table = Table(file)
        tool = Tool(pay, requires_approval=True)
        self.agent = Agent(FunctionModel(reply), tools=[tool], output_type=[str, DeferredToolRequests])

    async def store_earlier(self, conversation):
        messages = [
            ModelResponse([TextPart(text)]) if number % 2 else ModelRequest([UserPromptPart(text)])
            for number, text in enumerate(self.texts)
        ]
        self.table.append(conversation, ModelMessagesTypeAdapter.dump_json(messages))

    async def start(self, conversation):
        result = await self.agent.run(TASK, message_history=self.history(conversation))
        self.table.append(conversation, result.new_messages_json())

    async def approve(self, conversation):
        history = self.history(conversation)
        approval = DeferredToolResults(approvals={history[-1].parts[0].tool_call_id: True})
        result = await self.agent.run(message_history=history, deferred_tool_results=approval)
        self.table.append(conversation, result.new_messages_json())
        return result.output

    def history(self, conversation):
        return [m for part in self.table.read(conversation) for m in ModelMessagesTypeAdapter.validate_json(part)]
