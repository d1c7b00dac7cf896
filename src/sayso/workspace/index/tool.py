"""`search_code`, which shows a model no file that the policy would keep from it."""

from functools import cache

from sayso.gate import Gate, Tool, ToolContext
from sayso.records import Ruling
from sayso.workspace.index.index import CodeIndex, Mode


def search_tool(index: CodeIndex, gate: Gate) -> Tool:
    def search_code(query: str, ctx: ToolContext, mode: Mode = "ranked", path: str = ".", limit: int = 0) -> str:
        """Search the workspace's files, or those under `path`. Gives paths and line numbers.

        Mode "ranked" takes plain words or identifiers and finds the most relevant code. Modes "exact" (case-sensitive
        text) and "regex" (RE2 syntax) list every matching line. Ignored, binary and secret files are not searched, nor
        those that need approval to read.
        """
        others = {"query": query, "mode": mode, "limit": limit}
        approved = set(ctx.verdict.rules if ctx.verdict and ctx.verdict.ruling is Ruling.ASK else ())

        def passes(tool: str, **arguments: object) -> bool:
            verdict = gate.check(tool, arguments, owner=ctx.owner, context=ctx.context, origin=ctx.origin)
            if verdict.ruling is Ruling.ASK:  # unless by rules under which a person has just approved this search
                return bool(verdict.rules) and approved.issuperset(verdict.rules)
            return verdict.ruling is Ruling.ALLOW

        @cache
        def shown(file: str) -> bool:
            return passes("read_file", path=file) and passes("search_code", path=file, **others)

        return index.report(query, mode, path, limit, shown)

    return Tool.from_function(search_code, effect="read")
