"""`sayso user` and `sayso token`: who may use the server."""

from typing import Annotated

from sayso.cli import usage
from sayso.cli.common import App, Db, Json, Roles, open_ledger, principal, print_json, say, warn
from sayso.ledger.people import People
from sayso.terminal.tables import table
from sayso.terminal.words import moment

DEFAULT_PORT = 8765

Name = Annotated[str, usage.Argument(metavar="NAME", help="The person.")]
Url = Annotated[
    str | None, usage.Option("--url", envvar="SAYSO_URL", metavar="URL", help="Where people reach the server.")
]

user_app = usage.Group(help="Manage the people who may sign in to the server.")
token_app = usage.Group(help="Manage the tokens of people and their agents.")


def sign_in_link(people: People, name: str, url: str | None) -> str:
    return f"{(url or f'http://127.0.0.1:{DEFAULT_PORT}').rstrip('/')}/sign-in?code={people.link(name)}"


@user_app.command("add")
def add_user(name: Name, roles: Roles = None, url: Url = None, db: Db = None, app: App = None) -> None:
    """Add a person, or replace their roles, and print their sign-in link."""
    gate, person = open_ledger(db, app), principal(name, roles)
    people = People(gate.ledger.db)
    people.add(person)
    gate.ledger.audit.record("user added", principal().name, user=name, roles=sorted(person.roles))
    warn(f"{name} has {_roles(sorted(person.roles))}. This link signs them in once, within an hour:")
    say(sign_in_link(people, name, url))


@user_app.command("link")
def link_user(name: Name, url: Url = None, db: Db = None, app: App = None) -> None:
    """Print a link that signs a person in once, within an hour."""
    gate = open_ledger(db, app)
    link = sign_in_link(People(gate.ledger.db), name, url)
    gate.ledger.audit.record("link issued", principal().name, user=name)
    say(link)


@user_app.command("list")
def list_users(json: Json = False, db: Db = None, app: App = None) -> None:
    """List the people and their roles."""
    people = People(open_ledger(db, app).ledger.db).all()
    if json:
        print_json([{"name": person.name, "roles": sorted(person.roles)} for person in people])
    else:
        say(table([(person.name, _roles(sorted(person.roles))) for person in people]) or "No users.")


@user_app.command("revoke")
def revoke_user(name: Name, db: Db = None, app: App = None) -> None:
    """Remove a person, with their sessions and tokens."""
    gate = open_ledger(db, app)
    People(gate.ledger.db).revoke(name)
    gate.ledger.audit.record("user revoked", principal().name, user=name)
    say(f"Revoked {name}, with their sessions and tokens.")


@token_app.command("add")
def add_token(
    name: Name,
    agent: Annotated[
        str | None, usage.Option(metavar="NAME", help="For this agent, which acts for the person and cannot decide.")
    ] = None,
    days: Annotated[int | None, usage.Option(min=1, max=36500, metavar="N", help="Let it expire.")] = None,
    db: Db = None,
    app: App = None,
) -> None:
    """Print a new token. It is shown only this once."""
    gate = open_ledger(db, app)
    token = People(gate.ledger.db).token(name, agent=agent, seconds=days and days * 86400)
    gate.ledger.audit.record("token issued", principal().name, user=name, agent=agent)
    if agent is None:
        warn(f"This token decides as {name}. For an agent, make one with --agent NAME instead.")
    say(token)


@token_app.command("list")
def list_tokens(json: Json = False, db: Db = None, app: App = None) -> None:
    """List the live tokens, browser sessions and unused links."""
    found = People(open_ledger(db, app).ledger.db).credentials()
    if json:
        print_json(found)
        return
    rows: list[tuple[str, ...]] = [
        (
            one.id,
            one.person.name,
            f"token of agent {one.agent}" if one.agent else one.kind,
            f"until {moment(one.expires)}" if one.expires else "no expiry",
        )
        for one in found
    ]
    say(table(rows) or "No tokens.")


@token_app.command("revoke")
def revoke_token(
    id: Annotated[str, usage.Argument(metavar="ID", help="As `sayso token list` shows it.")],
    db: Db = None,
    app: App = None,
) -> None:
    """End a token, a session or a link."""
    gate = open_ledger(db, app)
    People(gate.ledger.db).revoke_credential(id)
    gate.ledger.audit.record("token revoked", principal().name, token=id)
    say(f"Revoked {id}.")


def _roles(roles: list[str]) -> str:
    return f"the role{'s' * (len(roles) > 1)} {', '.join(roles)}" if roles else "no roles"
