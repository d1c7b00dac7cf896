import msgspec

from benchmarks.agents.work import ANSWER, TASK, Contender
from sayso import Agent, Gate, Principal
from sayso.agent.logs import conversation_log, packed
from sayso.agent.models.scripted import ScriptedModel, call
from sayso.ledger.runs import Runs
from sayso.records.messages import ModelMessage, Usage, UserMessage

ANA = Principal("ana")


class Sayso(Contender):
    def open(self, file, _):
        def pay(to: str, cents: int) -> str:  # each contender has the kind of function that it runs faster
            """Pay someone."""
            self.paid += 1
            return "Paid."

        def reply(messages):
            payment = self.next_payment(len(messages))
            return call("pay", **payment) if payment else ANSWER

        self.gate = Gate(file)
        self.gate.tool(effect="irreversible")(pay)
        self.agent = Agent(ScriptedModel(*[reply] * (len(self.texts) + self.payments + 1)), self.gate)

    async def store_earlier(self, conversation):
        self.agent.model.asked.clear()
        log, db = conversation_log(conversation, ANA), self.gate.ledger.db
        messages = [
            ModelMessage(text, usage=Usage(125 * number, 125)) if number % 2 else UserMessage(text)
            for number, text in enumerate(self.texts)
        ]
        with db.transaction():
            self.append(Runs(db), [(log, msgspec.json.encode(message).decode()) for message in messages])

    def append(self, runs, lines):
        runs.append("earlier", packed(lines))

    async def start(self, conversation):
        self.latest = await self.agent.start(TASK, owner=ANA, conversation=conversation)

    async def approve(self, conversation):
        self.gate.approve(self.latest.pending[0].id, by=ANA)
        self.latest = await self.agent.resume(self.latest.id, by=ANA)
        return self.latest.answer


class SaysoGrown(Sayso):
    """The slowest conversation to load: a chat in which each message had a commit of its own."""

    def append(self, runs, lines):
        for number, line in enumerate(lines):
            runs.append(f"{number // 2:024}", [line])
