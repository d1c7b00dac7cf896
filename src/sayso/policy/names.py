"""What a file's name says of it. Letter case is ignored, since some file systems ignore it."""

import os
import re

_SECRET_NAME = re.compile(
    r"""(?!.*[._-](example|sample|template|dist|defaults|pub)$ | (cacerts?|ca-bundle|ca-certificates|roots)\.pem$)
    ( \.env([._~-].*)? | .*\.env | \.envrc | \.flaskenv | \.dev\.vars
    | .*\.(pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|tfstate|tfstate\.backup)
    | id_(rsa|dsa|ecdsa|ed25519)([._-].*)?
    | [._]netrc | \.(npmrc|pypirc|pgpass|htpasswd|git-credentials|my\.cnf|s3cfg|boto|dockercfg|vault-token)
    | \.?(secrets?|credentials)(\.(json|ya?ml|toml|ini|txt))? | (service[_-]?account|client_secret).*\.json
    | kubeconfig | \.(bash|zsh|python|psql|mysql)_history
    )""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_SECRET_PLACE = re.compile(
    r"""/( \.(ssh|gnupg|aws|azure|kube|secrets|config/(gcloud|gh))/ | \.docker/config\.json$
    | (?<=^/)etc/g?shadow-?$ | (?<=^/)proc/.*/environ$ )""",
    re.IGNORECASE | re.VERBOSE,
)
_RUNS_BY_ITSELF = r"""(?ix) /
    ( \.(git|githooks|husky|claude|codex|gemini|cursor|windsurf|continue|opencode|vscode|idea|zed|devcontainer|direnv)
    | \.github/workflows | \.circleci | \.gitlab-ci\.yml | \.pre-commit-config\.ya?ml | \.?lefthook\.ya?ml
    | \.(mcp|claude)\.json | opencode\.jsonc? | \.aider\.conf\.yml
    | \.(bashrc|bash_profile|bash_login|bash_logout|bash_aliases|profile|zshrc|zshenv|zprofile|zlogin|zlogout)
    | \.(cshrc|tcshrc|kshrc|xinitrc|xprofile|vimrc|exrc|nvim\.lua|envrc|gitconfig|gitmodules|ripgreprc) | \.?mise\.toml
    | \.config/(git|fish|autostart|systemd|nvim) | Library/Launch(Agents|Daemons) | etc/(cron[^/]*|profile\.d|systemd)
    | (site|user)customize\.py | site-packages/[^/]*\.pth | bin/activate(\.\w+)?
    )(/|$)"""


def is_secret(path: str | os.PathLike[str]) -> bool:
    """Whether a file of this name holds keys or passwords. Links are not resolved."""
    path = os.fspath(path).replace(os.sep, "/")
    return bool(_SECRET_NAME.fullmatch(path.rpartition("/")[2]) or _SECRET_PLACE.search("/" + path.lstrip("/")))


def secrets_among(folder: str, names: list[str]) -> list[str]:
    """`is_secret` for a whole listing, at less cost."""
    if "/." in folder and _SECRET_PLACE.search(f"{folder}/config.json"):
        return [name for name in names if is_secret(f"{folder}/{name}")]
    return list(filter(_SECRET_NAME.fullmatch, names))


def runs_by_itself(path: str) -> bool:
    """Whether git, a shell, an editor or another agent will run what this file says, unasked."""
    return bool(re.search(_RUNS_BY_ITSELF, "/" + path.replace(os.sep, "/")))
