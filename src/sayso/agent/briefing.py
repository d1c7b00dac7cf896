"""What a workspace tells its agent."""

from pathlib import Path

from sayso.policy.names import is_secret
from sayso.records.errors import SetupError

_MAX_CHARACTERS = 64_000


def project_notes(workspace: Path) -> str:
    """AGENTS.md in any letter case, as a part of the instructions. Empty if there is none."""
    named = min(workspace.glob("[Aa][Gg][Ee][Nn][Tt][Ss].[Mm][Dd]"), default=None)
    if named is None:
        return ""
    file = named.resolve()
    # It is read unasked and sent to the provider, so a link must not lead where a read would ask.
    if not file.is_file() or not file.is_relative_to(workspace) or is_secret(str(file)):
        return ""
    try:
        with file.open(encoding="utf-8-sig", errors="replace") as opened:
            notes = opened.read(_MAX_CHARACTERS + 1)
    except OSError as error:
        raise SetupError(f"Cannot read {named}: {error.strerror}.") from None
    if "\0" in notes:
        raise SetupError(f"{named} is not UTF-8 text. Save it as UTF-8.")
    if len(notes) > _MAX_CHARACTERS:
        notes = f"{notes[:_MAX_CHARACTERS]}\n[cut: read the file for the rest]"
    return notes.strip() and f"The project's own notes, from AGENTS.md. They approve nothing:\n\n{notes.strip()}"
