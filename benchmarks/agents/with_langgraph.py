"""A bare graph of two nodes, which is leaner than LangChain's agent, on LangGraph's own SQLite checkpointer."""

from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from benchmarks.agents.work import ANSWER, TASK, Contender, open_sqlite


class LangGraph(Contender):
    state = MessagesState

    def open(self, file, _):
        @tool
        def pay(to: str, cents: int) -> str:  # its synchronous checkpointer is the faster one, and needs this
            """Pay someone."""
            self.paid += 1
            return "Paid."

        def model(state):
            payment = self.next_payment(len(state["messages"]))
            calls = [{"name": "pay", "args": payment, "id": f"call{self.seen}"}] if payment else []
            return {"messages": [AIMessage("" if payment else ANSWER, tool_calls=calls)]}

        def tools(state):
            [call] = state["messages"][-1].tool_calls
            return {"messages": [pay.invoke(call) if interrupt(call) else ToolMessage("No.", tool_call_id=call["id"])]}

        graph = (
            StateGraph(self.state).add_node(model).add_node(tools).add_edge(START, "model").add_edge("tools", "model")
        )
        graph.add_conditional_edges("model", lambda state: "tools" if state["messages"][-1].tool_calls else END)
        self.graph = graph.compile(SqliteSaver(open_sqlite(file)))

    async def store_earlier(self, conversation):
        messages = [(HumanMessage, AIMessage)[number % 2](text) for number, text in enumerate(self.texts)]
        self.graph.update_state({"configurable": {"thread_id": conversation}}, {"messages": messages}, "model")

    async def start(self, conversation):
        self.invoke(conversation, {"messages": [HumanMessage(TASK)]})

    async def approve(self, conversation):
        return self.invoke(conversation, Command(resume=True))["messages"][-1].content

    def invoke(self, conversation, input):
        # "exit" commits once, at the pause or the end: the fewest commits with which a pause survives a restart.
        return self.graph.invoke(input, {"configurable": {"thread_id": conversation}}, durability="exit")


class Deltas(TypedDict):
    messages: Annotated[list, DeltaChannel(lambda state, writes: [*state, *(m for write in writes for m in write)])]


class LangGraphDeltas(LangGraph):
    """With its beta channel that stores only what is new."""

    state = Deltas
