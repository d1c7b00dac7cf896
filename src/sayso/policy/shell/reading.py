"""Judging a run of one of the programs in `readers.py`."""

import os
import re

from msgspec.structs import replace

from sayso.policy.findings import Unknown
from sayso.policy.shell.options import Arguments, option_kinds, sort_arguments
from sayso.policy.shell.reach import Ignored, Reach, may_match, must_match
from sayso.policy.shell.readers import READERS, Reader
from sayso.policy.shell.step import Found, Names, Step, is_certain, is_single, shown
from sayso.records import Effect

# With any other option, a list of files might be printed in another form.
_KEEP_A_LIST_PLAIN = """-EFGPivwxsaIemrRSuUgt0Z --null --recursive --include --exclude --exclude-dir --glob --type
    --hidden --no-ignore --ignore-case --regexp --fixed-strings"""
_ENDINGS = {"py": ".py .pyi", "rust": ".rs", "go": ".go", "ts": ".ts .tsx .cts .mts", "js": ".js .jsx .vue .cjs .mjs"}


def reader_for(name: str, words: list[str]) -> Reader | None:
    """None if the program is not one of them, or is not in its reading mode."""
    reader = READERS.get(name)
    if reader is None or not reader.needs:
        return reader
    options = _dashed(name, words[1:])
    given = {f"-{letter}" for word in options if re.fullmatch(r"-\w+", word) for letter in word[1:]}
    return reader if given.union(options).intersection(reader.needs.split()) else None


def judge_reader(name: str, reader: Reader, words: list[str], step: Step) -> Names | None:
    """Returns what its output is, if that is a list of files."""
    given = sort_arguments(_dashed(name, words[1:]), reader.options, step, options_first=reader.options_first)
    editing = given.has(reader.edits)
    if editing and given.operands[:1] == [""]:  # BSD's `sed -i ''`
        del given.operands[0]
    if reader.script is not None:
        _take_script(name, reader, given, step)
    operands = given.operands
    if reader.needs and not given.has(reader.needs):
        given.doubt = "options that do not keep it to reading"
    if name == "tar" and any(":" in archive or not is_certain(archive) for archive in given.values("-f --file")):
        given.doubt = "an archive that may be on another host"
    if reader.most is not None and (len(operands) > reader.most or not all(map(is_single, operands))):
        given.doubt = "a further argument, which it may write to"
    if reader.shape and not all(is_certain(word) and re.fullmatch(reader.shape, word, re.DOTALL) for word in operands):
        given.doubt = f"{shown(*operands)}, which is not known to be harmless"
    if reader.refuses and (odd := list(filter(re.compile(reader.refuses, re.DOTALL).fullmatch, words))):
        given.doubt = f"{shown(*odd)}, which it may read in more than one way"

    reach = None
    if reader.operands == "text":
        step.show(operands)
    else:
        content = reader.operands == "files" and not given.has("--files --type-list")
        for path in operands:
            step.read(path, content=content)
            if reader.suffix and is_certain(path):
                step.read(path + reader.suffix)
        walks = reader.walks == "*" or given.has(reader.walks)
        if reader.walks and content and given.doubt:  # its options may widen its reach in any way
            roots = [path for path in operands if not isinstance(path, Unknown)] or ["."]
            step.search(Reach((*roots, *filter(os.path.isdir, map(step.view.real, given.strays))), follows=True))
        if walks and not (name == "rg" and step.piped and content and not operands and not given.has("-f --file")):
            reach = _reach(name, reader, given, content)
            step.search(reach)
    if editing:
        _edit(words, reader, given, step)
    if given.doubt:
        step.does(Effect.EXECUTE, f"runs {name} with {given.doubt}", words, coverable=not editing)
    elif not editing:
        step.reads_only(words)
        return _output(name, reader, given, reach, step)
    return None


def _dashed(name: str, arguments: list[str]) -> list[str]:
    """tar's first word holds options even without a dash."""
    if name == "tar" and arguments and re.fullmatch("[tvzjJ]+f?", arguments[0]):
        return [f"-{arguments[0]}", *arguments[1:]]
    if name == "tar" and arguments and not arguments[0].startswith("-"):
        return []
    return arguments


def _take_script(name: str, reader: Reader, given: Arguments, step: Step) -> None:
    scripts = given.values("-e --expression") if reader.script else []
    if not given.has(reader.script or ""):
        scripts, given.operands = given.operands[:1], given.operands[1:]
    if not all(is_certain(s) or (not reader.language and is_single(s) and not isinstance(s, Found)) for s in scripts):
        step.hazard(f"runs {name} with {shown(*scripts)}, which is not known until it runs")
    elif reader.language:
        reader.language("\n".join(scripts), step)


def _edit(words: list[str], reader: Reader, given: Arguments, step: Step) -> None:
    for path in given.operands:
        step.write(path, "edits")
        for ending in filter(None, given.values(reader.edits)):
            step.write(Unknown(ending) if re.search("[*/]", ending) else path + ending)
    prefix = tuple(words[:2]) if words[1] in reader.edits.split() else ()
    step.does(Effect.WRITE, f"edits {shown(*given.operands) or 'files'} in place", words, prefix=prefix)


def _reach(name: str, reader: Reader, given: Arguments, content: bool) -> Reach:
    follows = reader.follows == "*" or given.has(reader.follows)
    roots = [path for path in given.operands if not isinstance(path, Unknown)]
    if not roots and not any(map(is_single, given.operands)):
        roots.append(".")  # a list of names may turn out to be empty
    # A found name may be a folder, or a link to one, which no option keeps it out of.
    found = [path.names.reach for path in given.operands if isinstance(path, Found)]
    folders = [root for names in found if not names.only_files for root in names.roots]
    configured = name == "rg" and "RIPGREP_CONFIG_PATH" in os.environ and not given.has("--no-config")
    follows = follows or configured or bool(folders)
    reach = Reach((*roots, *folders), content, links=follows, follows=follows)
    if configured or folders:
        return reach
    if name == "rg":
        return _ripgrep_reach(reach, given)
    return _grep_reach(reach, given) if name.endswith("grep") else reach


def _grep_reach(reach: Reach, given: Arguments) -> Reach:
    wanted, unwanted, folders = (_known(given, option) for option in ("--include", "--exclude", "--exclude-dir"))
    # The last option that matches decides, and a file that none matches is read unless --include came first.
    first = next((option for option in given.options if option in ("--include", "--exclude", "--exclude-from")), None)
    narrowed = first == "--include" and wanted == given.values("--include")

    def takes(name: str) -> bool:
        if given.has("--include"):
            return not narrowed or any(may_match(name, glob) for glob in wanted)
        return not any(must_match(name, glob) for glob in unwanted)

    def skips(parent: str, name: str) -> bool:
        return any(must_match(name, glob) for glob in folders) and os.path.isdir(os.path.join(parent, name))

    return replace(reach, takes=takes, skips=skips if folders else None)


def _ripgrep_reach(reach: Reach, given: Arguments) -> Reach:
    globs = given.values("-g --glob --iglob")
    if not all(map(is_certain, globs)):
        return reach
    wanted = [glob for glob in globs if not glob.startswith("!")]
    unwanted = [] if wanted else [re.sub(r"^!(\*\*/)?", "", glob) for glob in globs]
    unrestricted = len(given.values("-u --unrestricted"))
    types = given.values("-t --type")
    endings = tuple(" ".join(_ENDINGS.get(kind, "") for kind in types).split())
    ignored = Ignored(
        hidden=unrestricted < 2 and not given.has("--hidden -."),
        listed=not unrestricted and not given.has("--no-ignore --no-ignore-vcs"),
        globs=wanted,
    )

    def takes(name: str) -> bool:
        if wanted:
            return any(may_match(name, glob) for glob in wanted)
        return not types or not set(types) <= _ENDINGS.keys() or name.endswith(endings)

    def skips(parent: str, name: str) -> bool:
        # A file of a chosen type is searched even if it is hidden.
        chosen = types and name.startswith(".") and not os.path.isdir(os.path.join(parent, name))
        return any(must_match(name, glob) for glob in unwanted) or (not chosen and ignored(parent, name))

    return replace(reach, takes=takes, skips=skips)


def _known(given: Arguments, option: str) -> list[str]:
    return [value for value in given.values(option) if is_certain(value)]


def _output(name: str, reader: Reader, given: Arguments, reach: Reach | None, step: Step) -> Names | None:
    options, operands = given.options.keys(), given.operands
    if name == "ls" and not operands and options <= {"-1", "-t", "-r", "-S"}:
        return Names(Reach((".",), deep=False, skips=lambda _, name: name.startswith(".")), step.view.cwd)
    if given.has(reader.lists):
        plain = options <= option_kinds(f"{_KEEP_A_LIST_PLAIN} {reader.lists}").keys()
        if not plain or any(isinstance(path, Unknown) or path == "-" for path in operands):
            return None
        separator = "\0" if given.has("-0 -Z --null") else "\n"
        files = reach or (Reach(tuple(operands), deep=False) if operands else None)
        return Names(replace(files, only_files=not files.follows), step.view.cwd, separator) if files else None
    if reader.filters is None or operands or reach or not step.names or step.names.separator != "\n":
        return None
    return step.names if options <= option_kinds(reader.filters).keys() else None
