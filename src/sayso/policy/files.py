"""Reading a policy file, and adding a rule to one."""

import os
import shlex
from typing import Any

import msgspec

from sayso.policy.judge import allows, gravest_effect
from sayso.policy.paths import Places
from sayso.policy.rules import Example, Rule, Text, resembles, starts_with
from sayso.records import Access, Call, Effect, Grant, Principal, Record, Ruling
from sayso.records.errors import InvalidInput, PolicyError


class _Layout(Record, frozen=True, forbid_unknown_fields=True):
    rule: tuple[dict[str, Any], ...] = ()
    readable: tuple[Text, ...] = ()
    effects: dict[str, Effect] = {}
    trusted_servers: tuple[Text, ...] = ()


class PolicyFile(Record, frozen=True):
    rules: tuple[Rule, ...]
    readable: tuple[str, ...]  # real paths
    effects: dict[str, Effect]
    trusted_servers: tuple[str, ...]

    @property
    def loosens(self) -> bool:
        """Whether any of it needs trust to count."""
        rules = (rule.verdict is Ruling.ALLOW or rule.approvers or rule.expires for rule in self.rules)
        return bool(self.readable or self.effects or self.trusted_servers or any(rules))


def parse(path: str, content: bytes) -> PolicyFile:
    """Raises PolicyError, naming the file and the rule."""
    if not content:
        return PolicyFile((), (), {}, ())
    import tomllib

    try:
        layout = msgspec.convert(tomllib.loads(content.decode("utf-8-sig")), _Layout)
        folders = (os.path.join(os.path.dirname(path), os.path.expanduser(folder)) for folder in layout.readable)
        readable = tuple(map(os.path.realpath, folders))
    except UnicodeDecodeError:
        raise PolicyError(f"The policy file {path} is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise PolicyError(f"The policy file {path} is wrong: {_plainly(error, _Layout)}.") from None
    rules = []
    for number, table in enumerate(layout.rule, 1):
        try:
            rules.append(_rule(table, f"{os.path.basename(path)} rule {number}"))
        except (ValueError, InvalidInput) as error:
            which = f"rule {number} ({table['name']!r})" if "name" in table else f"rule {number}"
            raise PolicyError(f"The policy file {path} is wrong in {which}: {_plainly(error, Rule)}.") from None
    return PolicyFile(tuple(rules), readable, layout.effects, layout.trusted_servers)


def _rule(table: dict[str, Any], fallback_name: str) -> Rule:
    command = table.get("command")
    rule = msgspec.convert({"name": command if isinstance(command, str) else fallback_name} | table, Rule)
    rule.check()
    for examples, expected in ((rule.match, True), (rule.not_match, False)):
        for example in examples:
            if _matches(rule, example) != expected:
                shown = example if isinstance(example, str) else msgspec.to_builtins(example)
                raise ValueError(f"it must {'' if expected else 'not '}match its example {shown!r}")
    return rule


def _matches(rule: Rule, example: str | Example) -> bool:
    if isinstance(example, Example):
        owner = Principal(example.owner, frozenset(example.roles))
        call = Call(example.tool or rule.tools[0], example.effect, example.args, owner, example.context)
        return not rule.prefixes and rule.covers_tool(call.tool) and rule.holds(call, call.effect)
    from sayso.policy.shell import examine

    # An empty workspace, so that an example means the same on every machine.
    access = Access(os.path.join(os.sep, "nonexistent", "workspace"), command=example)
    findings = examine(example, Places().seen_from(access))
    effect = gravest_effect(findings)
    if not rule.holds(Call("execute_command", effect, {"command": example}, Principal("owner")), effect):
        return False
    if not rule.prefixes:
        return rule.covers_tool("execute_command")
    if rule.verdict is not Ruling.ALLOW:
        return any(resembles(f.runs, prefix) for f in findings if f.runs for prefix in rule.prefixes)
    rest = [f for f in findings if not any(allows(prefix, f) for prefix in rule.prefixes)]
    named = any(starts_with(f.words, prefix) for f in findings for prefix in rule.prefixes)
    return named and all(f.effect is Effect.READ and f.floor is Ruling.ALLOW for f in rest)


def _plainly(error: Exception, layout: type[msgspec.Struct]) -> str:
    """msgspec's complaint in the words of a TOML file."""
    text = str(error).replace(" - at `$.", " for `").replace("Object missing required field", "it needs the key")
    if text.startswith("Object contains unknown field"):
        keys = Example.__struct_fields__ if " for `" in text else layout.__struct_fields__
        return f"{text.replace('Object contains unknown field', 'there is no key')} (the keys are {', '.join(keys)})"
    if text.startswith("Invalid enum value"):
        choices = ", ".join(Ruling if "`verdict`" in text else Effect)
        return f"{text.replace('Invalid enum value', 'there is no value')} (the values are {choices})"
    return text


def rule_for(grant: Grant) -> str:
    """The `allow` rule, in TOML, that covers what a grant does."""
    commands = [shlex.join(prefix) for prefix in grant.prefixes]
    fields = {
        "name": f"remembered {', '.join(commands) or grant.tool}",
        "tool": None if commands else "".join(f"[{c}]" if c in "*?[" else c for c in grant.tool),
        "command": commands[0] if len(commands) == 1 else commands,
        "contained": grant.contained,
        "workspace": grant.workspace,
        "verdict": "allow",
    }
    lines = (f"{key} = {msgspec.json.encode(value).decode()}\n" for key, value in fields.items() if value)
    return "[[rule]]\n" + "".join(lines)
