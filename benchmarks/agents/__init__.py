"""The agent beside the OpenAI Agents SDK, LangGraph and Pydantic AI."""
