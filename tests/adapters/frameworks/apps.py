"""One small application, written on each framework alone as its own guide has it, and on each with sayso.

`start` runs until the first pause. `shown` is what the approval page now holds, and `click` is its button: it approves
and resumes. Every app keeps its state in `folder`, so a second one on the same folder is a second worker.
"""

import sqlite3
from contextlib import closing

import agents
import pydantic_ai
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command
from pydantic_ai.messages import ModelMessagesTypeAdapter

from sayso import Gate, Principal
from sayso.adapters import langchain, openai_agents
from sayso.adapters import pydantic_ai as pydantic_adapter
from sayso.testing import isolated
from tests.adapters.frameworks.scripts import langchain_agent, openai_agent, pydantic_agent

ANA = Principal("ana")
POLICY = """
[[rule]]
tool = "pay"
when = "args.cents > 10000"
verdict = "deny"

[[rule]]
tool = "pay"
verdict = "ask"
expires = "1h"
"""


class Refused(Exception):
    """The framework would not take the click."""


class App:
    def __init__(self, folder, script, tools, stack):
        self.folder, self.script, self.tools, self.stack = folder, script, tools, stack
        self.stored = folder / "stored.json"

    async def checkpointer(self):
        saver = await self.stack.enter_async_context(AsyncSqliteSaver.from_conn_string(self.folder / "checkpoints.db"))
        await saver.setup()
        return saver

    async def retry(self):
        """After a failure, the person approves whatever the page shows."""
        await self.click(await self.shown())

    def tamper(self, old, new):
        """Change a word wherever the framework's paused state holds it."""
        self.stored.write_text(self.stored.read_text().replace(old, new))

    def tamper_with_checkpoints(self, old, new):
        with closing(sqlite3.connect(self.folder / "checkpoints.db")) as db, db:
            db.create_function("changed", 1, lambda blob: blob.replace(old.encode(), new.encode()))
            db.execute("UPDATE checkpoints SET checkpoint = changed(checkpoint)")
            db.execute("UPDATE writes SET value = changed(value)")

    def pass_time(self, seconds):
        """No framework has a deadline for an approval, so alone there is no clock to move."""


class OpenAIAlone(App):
    async def open(self):
        tools = [agents.function_tool(tool, needs_approval=tool.__name__ == "pay") for tool in self.tools]
        self.agent = openai_agent(self.script, tools)

    async def start(self, input="Pay the invoices"):
        result = await agents.Runner.run(self.agent, input)
        if result.interruptions:
            self.stored.write_text(result.to_state().to_string())

    async def shown(self):
        state = await agents.RunState.from_string(self.agent, self.stored.read_text())
        return state.get_interruptions()[0].call_id

    async def click(self, call_id, by=ANA, edit=None):
        if edit:
            raise Refused("The SDK has no edits.")
        state = await agents.RunState.from_string(self.agent, self.stored.read_text())
        for item in state.get_interruptions():
            if item.call_id == call_id:
                try:
                    state.approve(item)
                except agents.ModelBehaviorError as error:  # the snapshot holds a fingerprint of each call
                    raise Refused from error
        await self.start(state)


class PydanticAlone(App):
    async def open(self):
        tools = [pydantic_ai.Tool(tool, requires_approval=tool.__name__ == "pay") for tool in self.tools]
        self.agent = pydantic_agent(self.script, tools, output_type=[str, pydantic_ai.DeferredToolRequests])

    async def start(self, prompt="Pay the invoices", **resumption):
        result = await self.agent.run(prompt, **resumption)
        if isinstance(result.output, pydantic_ai.DeferredToolRequests):
            self.stored.write_bytes(result.all_messages_json())

    def history(self):
        return ModelMessagesTypeAdapter.validate_json(self.stored.read_bytes())

    async def shown(self):
        return self.history()[-1].tool_calls[0].tool_call_id

    async def click(self, call_id, by=ANA, edit=None):
        results = pydantic_ai.DeferredToolResults(approvals={call_id: pydantic_ai.ToolApproved(override_args=edit)})
        try:
            await self.start(None, message_history=self.history(), deferred_tool_results=results)
        except pydantic_ai.UserError as error:
            raise Refused from error


class LangChainAlone(App):
    tamper = App.tamper_with_checkpoints

    async def open(self):
        approvals = HumanInTheLoopMiddleware(interrupt_on={"pay": True})
        agent = langchain_agent(self.script, self.tools, middleware=[approvals], checkpointer=await self.checkpointer())
        self.agent = agent.with_config(configurable={"thread_id": "1"})

    async def start(self):
        await self.agent.ainvoke({"messages": "Pay the invoices"})

    async def shown(self):
        """The guide's answer names no call."""

    async def click(self, shown, by=ANA, edit=None):
        decision = {"type": "edit", "edited_action": {"name": "pay", "args": edit}} if edit else {"type": "approve"}
        await self.agent.ainvoke(Command(resume={"decisions": [decision]}))


class WithSayso(App):
    async def open(self):
        (self.folder / "policy.toml").write_text(POLICY)
        self.gate = Gate(policy=self.folder / "policy.toml")
        self.pass_time = self.stack.enter_context(isolated(self.gate, self.folder / "ledger.db")).advance
        self.agent = await self.wrap(effects={"pay": "irreversible"})

    async def start(self):
        run = await self.agent.start("Pay the invoices", owner=ANA)
        self.stored.write_text(run.id)

    def tamper(self, old, new):
        self.gate.ledger.db.write("UPDATE sayso.entries SET body = replace(body, ?, ?)", (old, new))

    async def shown(self):
        return self.gate.history(by=ANA)[0].id

    async def click(self, request_id, by=ANA, edit=None):
        try:
            if edit:
                request_id = self.gate.edit(request_id, edit, by=by).id
            self.gate.approve(request_id, by=by)
        finally:  # even after a refused decision, so that the run's own checks are tried too
            await self.agent.resume(self.stored.read_text(), by=by)


class OpenAIWithSayso(WithSayso):
    async def wrap(self, **options):
        return openai_agents.wrap(openai_agent(self.script, self.tools), self.gate, **options)


class PydanticWithSayso(WithSayso):
    async def wrap(self, **options):
        return pydantic_adapter.wrap(pydantic_agent(self.script, self.tools), self.gate, **options)


class LangChainWithSayso(WithSayso):
    tamper = App.tamper_with_checkpoints

    async def wrap(self, **options):
        agent = langchain_agent(self.script, self.tools, checkpointer=await self.checkpointer())
        return langchain.wrap(agent, self.gate, **options)


ALONE = {"OpenAI Agents SDK": OpenAIAlone, "LangChain": LangChainAlone, "Pydantic AI": PydanticAlone}
WITH_SAYSO = {"OpenAI Agents SDK": OpenAIWithSayso, "LangChain": LangChainWithSayso, "Pydantic AI": PydanticWithSayso}
