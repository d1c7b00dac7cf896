"""The programs that only read, with the options that keep them so. `options.py` explains the notation.

To add a program, list only options whose meaning you have checked: any other makes the command ask.
"""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from sayso.policy.shell import scripts
from sayso.policy.shell.step import Step


class Reader(Struct, frozen=True):
    options: str = ""
    operands: Literal["files", "names", "text"] = "files"  # files that are read, paths only looked at, or neither
    shape: str | None = None  # a regular expression that each operand must match
    refuses: str | None = None  # one for arguments that it would not read in the usual way
    most: int | None = None  # operands, since a further one would be an output
    needs: str = ""  # it only reads if it has one of these options
    options_first: bool = False  # options end at the first operand
    script: str | None = None  # the first operand is a pattern or a script, unless one of these options gives it
    language: Callable[[str, Step], None] | None = None  # checks that script
    walks: str = ""  # options that make it walk folders; "*" for always
    follows: str = ""  # options that make it follow the links that it meets there
    lists: str = ""  # options that make it print only the names of files
    filters: str | None = None  # with only these options and no file, it prints whole lines of its input
    edits: str = ""  # options that make it write its operands
    suffix: str = ""  # it also tries each operand with this ending


_GREP_MATCHING = """-EFGPiyvwxsaI -e= -m=# --extended-regexp --fixed-strings --basic-regexp --perl-regexp --regexp=
    --ignore-case --no-ignore-case --invert-match --word-regexp --line-regexp --no-messages --max-count=# --text"""
_GREP = Reader(
    f"""{_GREP_MATCHING} -NUM -cLloqbHhnTZzUrR -ABC=# -f=< --file=< --count --files-with-matches --files-without-match
    --only-matching --quiet --silent --byte-offset --with-filename --no-filename --line-number --initial-tab --null
    --null-data --binary --binary-files= --color=? --colour=? --label= --line-buffered --after-context=#
    --before-context=# --context=# --group-separator= --no-group-separator --recursive --dereference-recursive
    --include= --exclude= --exclude-dir= --exclude-from=<""",
    refuses="--context",  # whether the next word is its value differs between greps
    script="-e --regexp -f --file",
    walks="-r -R --recursive --dereference-recursive",
    follows="-R --dereference-recursive",
    lists="-l -L --files-with-matches --files-without-match",
    filters=_GREP_MATCHING,
)
_RG = Reader(
    """-FPSUabciHIlLnNopqsuvwx0. -ABCMdjm=# -EegrtT= -f=< --file=< --regexp= --fixed-strings --pcre2 --smart-case
    --multiline --multiline-dotall --text --binary --byte-offset --count --count-matches --ignore-case --with-filename
    --no-filename --files-with-matches --files-without-match --follow --line-number --no-line-number --only-matching
    --pretty --quiet --case-sensitive --unrestricted --invert-match --word-regexp --line-regexp --null --null-data
    --hidden --after-context=# --before-context=# --context=# --max-columns=# --max-columns-preview --max-depth=#
    --maxdepth=# --threads=# --max-count=# --max-filesize=# --encoding= --glob= --iglob= --glob-case-insensitive
    --replace= --type= --type-not= --type-list --files --color= --colors= --column --no-column --heading --no-heading
    --json --vimgrep --stats --trim --sort= --sortr= --sort-files --no-messages --no-ignore --no-ignore-vcs --no-config
    --passthru --crlf --engine= --no-unicode --line-buffered --one-file-system --context-separator= --include-zero
    --no-context-separator --pre=! --hostname-bin=!""",
    script="-e --regexp -f --file --files --type-list",
    walks="*",
    follows="-L --follow",
    lists="-l --files --files-with-matches --files-without-match",
    filters="-FPSisvwx -e -m",
)
_SED = Reader(
    """-nErsuz -e= -f=! -i=? --quiet --silent --regexp-extended --separate --unbuffered --null-data --posix --sandbox
    --expression= --file=! --in-place=?""",
    script="-e --expression -f --file",
    language=scripts.sed,
    edits="-i --in-place",
)
_AWK = Reader("-Fv= -f=! --field-separator= --assign=", options_first=True, script="-f", language=scripts.awk)
_JQ = Reader(
    """-nRscrjaSCMe --null-input --raw-input --slurp --compact-output --raw-output --join-output --ascii-output --tab
    --sort-keys --color-output --monochrome-output --exit-status --stream --seq --unbuffered --indent=# --arg==
    --argjson== --slurpfile==< --rawfile==<""",
    script="",
    language=scripts.jq,
)
_LS = Reader(
    """-1aAbBcCdfFgGhHiklLmnNopqQrRsStuUvxXZ -I= --all --almost-all --directory --classify=? --human-readable --inode
    --reverse --recursive --size --color=? --group-directories-first --full-time --time-style= --sort= --time= --si
    --format= --ignore= --hide= --block-size= --dereference --literal --no-group --numeric-uid-gid --author""",
    operands="names",
    walks="-R --recursive -L --dereference",
    follows="-L --dereference",
)
_TREE = Reader(
    """-adfiqNQpugshDFvtcUrCnAJXxl -L=# -IP= -o=> --noreport --dirsfirst --filesfirst --gitignore --prune --du --si
    --charset= --filelimit=# --matchdirs --ignore-case --sort= --inodes""",
    operands="names",
    walks="*",
    follows="-l",
    refuses=r"-\w*[ILPo].+",  # it takes a value from the next word, even in the middle of a bundle
)
_DU = Reader(
    """-abchkmsSxHLP0 -dBt= --all --apparent-size --bytes --total --human-readable --si --summarize --max-depth=#
    --exclude= --inodes --threshold= --block-size= --time=? --one-file-system --dereference""",
    operands="names",
    walks="*",
    follows="-L --dereference",
)
_FD = Reader(
    """-HIusigFapL0 -d=# -etE= -xX=! --hidden --no-ignore --glob --fixed-strings --absolute-path --full-path --follow
    --max-depth=# --max-results=# --extension= --type= --exclude= --color= --exec=! --exec-batch=!""",
    operands="names",
    script="",
    walks="*",
    follows="-L --follow",
)
_DIFF = Reader(
    """-NUM -abBcdeEinNpqrstTuwyZ -CUW=# -xIFL= -X=< --brief --recursive --unified=? --context=? --side-by-side --text
    --new-file --ignore-case --ignore-all-space --ignore-space-change --ignore-blank-lines --ignore-trailing-space
    --strip-trailing-cr --suppress-common-lines --report-identical-files --color=? --width=# --label= --exclude=
    --minimal --show-c-function --ignore-matching-lines=""",
    walks="*",
    follows="*",
)
_SORT_ORDER = "-bdfghiMnrRsuV -kt= --reverse --unique --numeric-sort --version-sort --ignore-case --key= --stable"
_SORT = Reader(
    f"""{_SORT_ORDER} -cCmz -S= -o=> --output=> --human-numeric-sort --general-numeric-sort --field-separator=
    --zero-terminated --check=? --merge --compress-program=!""",
    filters=_SORT_ORDER,
)
_ENDS = "-NUM -qvz -nc=# --lines=# --bytes=# --quiet --silent --verbose"
_DIGEST = Reader("-btz --binary --text --tag")
_GZIP = Reader(
    "-NUM -cdfklqtv --stdout --decompress --list --test", needs="-c -l -t --stdout --list --test", suffix=".gz"
)
_NO_OPERANDS = Reader(most=0)

READERS = {
    name: reader
    for names, reader in {
        "grep egrep fgrep": _GREP,
        "rg": _RG,
        "sed gsed": _SED,
        "awk gawk mawk nawk": _AWK,
        "jq": _JQ,
        "ls": _LS,
        "tree": _TREE,
        "du": _DU,
        "fd fdfind": _FD,
        "diff": _DIFF,
        "sort": _SORT,
        "cat": Reader("-AbeEnstTuv --number --number-nonblank --show-all --show-ends --squeeze-blank", filters=""),
        "head": Reader(_ENDS, filters="-NUM -n --lines"),
        "tail": Reader(f"{_ENDS} -fFr --follow=?", filters="-NUM -n --lines"),
        "tac": Reader("-br -s=", filters=""),
        "nl": Reader("-p -bdfhns= -ilvw=# --body-numbering= --number-format= --number-width=# --number-separator="),
        "wc": Reader("-clLmw --bytes --chars --lines --words --max-line-length"),
        "uniq": Reader("-cdDiuz -fsw=# --count --repeated --unique --ignore-case", most=1, filters="-d -i -u"),
        "cut": Reader("-nsz -bcdf= --bytes= --characters= --delimiter= --fields= --complement --output-delimiter="),
        "paste": Reader("-sz -d= --serial --delimiters="),
        "join": Reader("-iz -12ajv=# -eot= --header --nocheck-order --ignore-case"),
        "comm": Reader("-123z --nocheck-order --total --output-delimiter="),
        "cmp": Reader("-bls -in=# --silent --quiet"),
        "column": Reader("-etx -c=# -osN= --table --separator="),
        "fold": Reader("-NUM -bs -w=# --spaces --width=#"),
        "fmt": Reader("-NUM -cstu -w=#"),
        "expand unexpand": Reader("-NUM -ai -t=#"),
        "rev tsort cksum sum": Reader(),
        "od": Reader("-abcdfilosvx -At= -jN=# -w=?"),
        "hexdump": Reader("-bcCdovx -ns=#"),
        "xxd": Reader("-cgls=#", most=1, options_first=True),
        "strings": Reader("-NUM -a -n=#", shape=r"[^@].*"),
        "base64 base32": Reader("-d -w=# --decode --wrap=#", most=1),
        "md5sum sha1sum sha224sum sha256sum sha384sum sha512sum b2sum": _DIGEST,
        "shasum": Reader("-bt -a=#"),
        "md5": Reader("-qr -s="),
        "file": Reader("-bhikLN --brief --mime --mime-type --mime-encoding --dereference"),
        "zcat": Reader("-fq", suffix=".gz"),
        "bzcat xzcat": Reader(),
        "gzip gunzip": _GZIP,
        "tar": Reader("-tvzjJ -f=< --list --verbose --gzip --file=<", operands="text", shape=".*", needs="-t --list"),
        "unzip": Reader("-lq", shape=r"[^*?\[-][^*?\[]*", needs="-l", most=1, options_first=True, suffix=".zip"),
        "bc": Reader("-lq"),
        "stat": Reader("-Ltfx -c= --format= --printf= --dereference --terse", operands="names"),
        "readlink": Reader("-efmnqsvz --canonicalize", operands="names"),
        "realpath": Reader("-emqszLP --relative-to=. --relative-base=.", operands="names"),
        "basename": Reader("-az -s= --suffix=", operands="text"),
        "dirname": Reader("-z", operands="text"),
        "tr": Reader("-cCdst --complement --delete --squeeze-repeats", operands="text", options_first=True),
        "seq": Reader("-NUM -w -fs= --separator= --equal-width", operands="text"),
        "numfmt": Reader("--to= --from= --field= --suffix= --format=", operands="text"),
        "sleep yes": Reader(operands="text"),
        "date": Reader("-uR -d= -I=? -r=. --utc --date= --iso-8601=? --rfc-3339=", operands="text", shape=r"\+.*"),
        "which": Reader("-as", operands="text", shape="[^/]*"),
        "type": Reader("-afptP", operands="text", shape="[^/]*"),
        "pwd": Reader("-LP", most=0),
        "uname": Reader("-amnoprsvi --all", most=0),
        "id": Reader("-gGnru", most=0),
        "nproc": Reader("--all", most=0),
        "whoami hostname arch": _NO_OPERANDS,
    }.items()
    for name in names.split()
}

# These print their arguments or ignore them, whatever they are.
INERT = frozenset({"echo", "true", "false", ":", "expr", "exit"})

# What these print holds no character of a glob, unless their arguments do.
TAME_OUTPUT = r"""(?x) ( wc | seq | date | nproc | whoami | uname | basename | dirname | expr | grep\ -c\w*(?!.*\ -)
    | git\ (rev-parse | merge-base | describe | rev-list\ --count | branch\ --show-current) )(\ |$)"""

# These, and every reader, only describe themselves when --help or --version is their one argument.
SELF_DESCRIBING = frozenset({"cp", "mv", "rm", "ln", "mkdir", "rmdir", "touch", "tee", "chmod", "find", "xargs", "git"})
