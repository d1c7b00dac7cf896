"""The API's bodies, as OpenAPI describes them."""

from typing import Annotated, Any, Literal

import msgspec
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field

from sayso.records import Effect, Risk, State
from sayso.server.site import MAX_REASON

Reason = Annotated[str, Field(max_length=MAX_REASON)]


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        return msgspec.json.encode(content)


class Body(BaseModel):
    """A field that is not listed is refused: an `effect`, an `owner` or a `by` would have no say."""

    model_config = ConfigDict(extra="forbid", strict=True)


class Proposal(Body):
    tool: str = Field(min_length=1, examples=["send_email"])
    arguments: dict[str, Any] = {}
    context: dict[str, Any] = Field({}, description="Shown to approvers and read by rules. Never let a model fill it.")


class Refusal(Body):
    reason: Reason = ""


class Edit(Body):
    arguments: dict[str, Any] = Field(description="All of them, as they should be.")


class Claim(Body):
    timeout: float = Field(
        default=60, gt=0, le=86400, description="Seconds until, with no report, the outcome is unknown."
    )


class Report(Body):
    claim: int = Field(ge=1, description="The request's `claims`, as the claim returned it.")
    state: Literal["succeeded", "failed", "unknown"] = Field(description="`failed` says that nothing happened.")
    result: Any = None
    error: Reason = ""


class Reconciliation(Body):
    outcome: Literal["succeeded", "failed", "retry"] | None = Field(
        None, description="Null asks the tool's reconciler."
    )
    result: Any = None
    reason: Reason = ""


class Receipt(BaseModel):
    id: str
    state: Literal["succeeded", "failed", "unknown"]
    result: Any
    error: str
    cut: bool = Field(description="The result was too large, and is now the start of its text.")


class Demand(BaseModel):
    roles: list[str]
    quorum: int


class Request(BaseModel):
    id: str = Field(description="Also the operation id to pass to an outside system.")
    tool: str
    arguments: dict[str, Any] = Field(description="What was shown, and so what must run.")
    state: State
    version: int = Field(description="Counts its steps.")
    risk: Risk
    effect: Effect
    reason: str
    rules: list[str]
    preview: dict[str, Any]
    owner: str
    context: dict[str, Any]
    key: str | None
    run: str | None
    agents: list[str]
    workspace: str | None
    created: float = Field(description="Unix time.")
    deadline: float = Field(description="Unix time by which it must be decided and claimed.")
    demands: list[Demand]
    approved_by: list[str]
    closed_by: str | None
    replaces: str | None
    successor: str | None = Field(description="The request that took its place, as after an edit.")
    claims: int
    receipt: Receipt | None
    outcome: str = Field(description="Where it stands, in a sentence.")


class Page(BaseModel):
    items: list[Request]
    next: str | None = Field(description="Pass it as `after` for the next page.")


class Identity(BaseModel):
    name: str
    roles: list[str]
    agent: str | None


class Problem(BaseModel):
    title: str
    status: int
    code: str = Field(examples=["already_decided"])
    detail: str
    request: Request | None = Field(None, description="Where the refusal follows from its state.")
