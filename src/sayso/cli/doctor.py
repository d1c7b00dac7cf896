"""`sayso doctor`: check that the installed hooks hold a call."""

from typing import Annotated

from sayso.adapters.hooks.checkup import examine
from sayso.adapters.hooks.hosts import HOSTS
from sayso.adapters.hooks.install import SettingsFile
from sayso.cli import usage
from sayso.cli.common import Db, ExitCode, Json, open_ledger, print_json, say
from sayso.cli.hook_setup import HostName, Settings
from sayso.records.errors import SetupError


def doctor(
    host: Annotated[HostName | None, usage.Argument(help="Default: every host that has sayso's hook.")] = None,
    settings: Settings = None,
    json: Json = False,
    db: Db = None,
) -> None:
    """Run each installed hook on a harmless call, and check that the call is held in your inbox."""
    if settings and not host:
        raise usage.BadParameter("--settings needs the name of its host.")
    if host:
        files = [SettingsFile(HOSTS[host], settings)]
    else:
        files = [file for file in map(SettingsFile, HOSTS.values()) if file.entries(file.host.before)]
    if not files:
        raise SetupError(f"No hook is installed. Run `sayso hook install {'|'.join(HOSTS)}`.")
    with open_ledger(db) as gate:
        checks = {file.host: list(examine(gate, file)) for file in files}
    if json:
        print_json({host.name: found for host, found in checks.items()})
    else:
        for examined, found in checks.items():
            say("\n".join([examined.title, *(f"  {'ok  ' if check.ok else 'FAIL'}  {check.text}" for check in found)]))
    if not all(check.ok for found in checks.values() for check in found):
        raise usage.Exit(ExitCode.ERROR)
