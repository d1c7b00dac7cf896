"""Verdicts on commands. Nothing here is ever run."""

import json

import pytest

from sayso.policy import Policy
from tests.needs import ROOT


def lines(text):
    """One command a line, with ⏎ for a line break inside it."""
    return [line.strip().replace("⏎", "\n") for line in text.strip().splitlines()]


@pytest.fixture
def tree(bench):
    bench.write({".env": "KEY=1\n", "conf/key.pem": "", ".gitignore": "conf/\n.env\n", "odd/-o": "", "odd/a b": ""})
    bench.link("away", bench.outside)
    bench.link("sub/far.txt", bench.outside / "far.txt")
    bench.link("sub/plain", "../.env")
    return bench


def wrong(bench, commands, right):
    return {command: verdict for command in lines(commands) if not right(verdict := bench.command(command))}


READS = r"""
    cd sub && git status
    cd sub; cat ../a.txt
    (cd sub && ls) && cat a.txt
    cd "$(pwd)/src" || exit 1⏎cat main.py
    ls -la .env conf; stat .env; test -f .env && echo yes
    LC_ALL=C sort -u a.txt | uniq -c | sort -rn | head -3 2>/dev/null
    for f in src/*.py a.txt; do echo "== $f"; sed -n '1,5p' "$f"; done
    f=a.txt; n=$(wc -l < $f); echo "$f: $n" $((1 + 2))
    if [ -d src ]; then ls src; elif [[ -e x ]]; then :; else echo no; fi
    while IFS= read -r line; do echo "$line"; done < a.txt
    cat {a.txt,sub/b.txt} src/m?in.*
    cat <<'END' | wc -l⏎$(rm x) `rm y`⏎END
    cat <<END⏎in $(pwd)⏎END
    diff <(sort a.txt) <(sort sub/b.txt)
    grep -n 'a; rm x' a.txt # ; rm y
    bash -lc 'timeout 5 env TZ=UTC nice -n 5 cat a.txt'
    set -euo pipefail; ls 2>&1 | /usr/bin/head -n 2 >&2
    grep -rn two src sub
    grep -r --include='*.py' print .
    grep -r --exclude=.env --exclude-dir=conf two .
    rg -g '*.py' print; rg -t py print; rg --files -uu; ls | rg x
    find . -name '*.py' -exec grep -Hn print {} +
    find . -type f -name '*.py' | sort | grep -v test | head | xargs wc -l
    find odd -type f -print0 | xargs -0 cat
    wc -l $(find src -name '*.py')
    for f in $(grep -rl print src); do head -1 "$f"; done
    sed -E -e 's|[^|]*$||g; /^#/d' -e '2{p;q}' -e 's/w x/e/' a.txt
    awk -F: '$1 > 3 || /a|b/ { print $1, ($2 > 1); n++ } END { printf "%d\n", n }' a.txt
    awk '/one/ { getline; print }' a.txt
    jq -r --arg x /etc/passwd '.env | keys[]' a.txt
    git -C sub --no-pager log --oneline -5 -- b.txt; git branch -avv; git config user.name
    tar tzf a.tgz; gzip -dc a.gz; command -v ls; date +%F; cp --help
    grep -n '한글 ✓' a.txt
"""

NOT_READS = r"""
    cat ../outside/far.txt
    cat away/far.txt
    cat away/../x
    cat sub/*.txt
    cat s[t-v]b/f[[:alpha:]]r.txt
    cat .e*
    cat .{env,x}
    cat ".e"'nv'
    cat $'\x2eenv'
    cat .e\⏎nv
    cat sub/plain
    cat < .env
    cat ~/notes
    cat /proc/self/cwd/a.txt
    echo ../*
    ls .*/
    cd sub && cat far.txt
    cd none; cat ../outside/far.txt
    cd sub <none; cat ../outside/far.txt
    cd sub & cat ../outside/far.txt
    true || cd sub; cat ../outside/far.txt
    cd away
    cd
    cd -
    f=a.txt; true && f=.env; cat $f
    f='a.txt .env'; cat $f
    f='.e*'; cat $f
    f=.env; (f=a.txt); cat $f
    f=a.txt; for i in 1 2; do cat $f; f=.env; done
    f=a.txt; while true; do cat $f; f=.env; done
    for f in .env a.txt; do break; done; cat $f
    f=a.txt; read f < a.txt; cat $f
    f=a.txt; fx=.env; cat $f{x,y}
    cat $(echo .env)
    cat "`echo .env`"
    echo $API_KEY
    echo ${API_KEY:-none}
    env
    printenv
    export -p
    set
    jq -n env
    jq -n '$ENV.KEY'
    awk 'BEGIN { print ENVIRON["KEY"] }'
    grep -r KEY .
    grep -r KEY
    grep -r --context 3 KEY
    grep -R far sub
    grep -r --exclude=x --include='*.py' KEY .
    grep -r KEY /dev/stdin < .
    cat /dev/stdin/.env < .
    grep -f .env a.txt
    grep -nf.env a.txt
    grep --fil=.env a.txt
    grep -e x .env
    rg --hidden KEY
    rg -uu KEY
    rg -g '*' KEY
    rg -L far
    diff . sub
    ls -RL .
    find -L . -name x
    find . -type f -exec cat {} +
    find sub -name '*.txt' -exec cat {} \;
    find . -type d -exec grep -r KEY {} +
    find . -name '*.py' -o -print | xargs cat
    find odd -type f | xargs cat
    find src | sed s/main/x/ | xargs cat
    find src -printf '/etc/passwd\n' | xargs cat
    cd odd && ls | xargs sort
    cd odd && sort *
    echo .env | xargs cat
    grep -rl none src | xargs grep -r KEY
    fd -x touch
    xargs -a .env
    git show HEAD:.env
    git cat-file -p :0:.env
    git log -p -- .env
    git log -L1,5:.env
    git diff --no-index . sub
    git diff ../outside/far.txt a.txt
    git -C away log
    git blame --contents .env a.txt
    sed 'r .env' a.txt
    jq --rawfile x .env -n '$x'
    wc --files0-from=a.txt
    sha256sum -c a.txt
    date -f .env
    strings @a.txt
    echo x > b
    echo x >> b
    echo x >| b
    echo x &> b
    echo x >& b
    cat <> b
    > b
    { ls; } > b
    ls && echo x >b | cat
    echo x <a.txt >/dev/stdin
    echo x 1<a.txt >/dev/stdout
    cat <<END > b⏎x⏎END
    cat < /dev/tcp/example.com/80
    sed -i s/a/b/ a.txt
    sed -ni p a.txt
    sed --in-pl s/a/b/ a.txt
    sed s/a/b/ a.txt -i
    sed 'w b' a.txt
    sed -n '/[/]/w b' a.txt
    sed 's/a/b/gw b' a.txt
    sed -e p -e '1e id' a.txt
    sed 's/a/id/e' a.txt
    sed -f a.txt a.txt
    sort -o b a.txt
    sort -uob a.txt
    sort --out=b a.txt
    sort --compress-program=sh a.txt
    uniq a.txt b
    xxd a.txt b
    tree -Io x b
    awk '{ print > "b" }' a.txt
    awk '{ print "x;" | "sh" }' a.txt
    awk '{ print /"/ > "b" }' a.txt
    awk '{ printf("%s",⏎$1) >> "b" }' a.txt
    awk 'BEGIN { system ("id") }'
    awk 'BEGIN { "id" | getline }'
    awk 'BEGIN { ARGV[ARGC++] = ".env" } 1'
    awk 'BEGIN { getline x < ".env"; print x }'
    awk -i inplace 1 a.txt
    rg --pre sh x src
    find . -delete
    find . -fprint b
    find src -exec sh -c 'cat {}' \;
    find src -execdir cat {} \;
    tar tf a.tar --to-command=sh
    tar xf a.tar
    gzip a.txt
    date 010100002030
    hostname other
    git -c core.pager=sh log
    git -c alias.x='!id' x
    git --exec-path=. log
    git diff --output=b
    git diff --ext-diff
    git log --format=%GK
    git grep -Osh x
    git branch new
    git branch -m old new
    git tag v1
    git stash
    git reflog expire --all
    git remote add x y
    git config user.name x
    ./ls
    PATH=. ls
    PATH=.; ls
    env PATH=. ls
    export PATH=.; ls
    for PATH in .; do ls; done
    read PATH; ls
    printf -v PATH .; ls
    printf %n PATH; ls
    echo {PATH}>/dev/null; ls
    LD_PRELOAD=x.so timeout 1
    BASH_ENV=x bash -c ''
    GIT_EXTERNAL_DIFF=sh git diff
    ls() { id; }; ls
    alias ls=id
    command cd away; ls
    test -v 'a[$(id)]'
    x='a[$(id)]'; echo $((x))
    a=1; b=1; a1='x[$(id)]'; echo $((a$b))
    x='a[$(id)] + 1'; [[ $x -eq 1 ]]
    x='$(id)'; echo ${x@P}
    ((x))
    echo $(touch b)
    echo "a `touch b`"
    echo ${x:-`touch b`}
    cat <<END⏎`touch b`⏎END
    cat <<END⏎x⏎END⏎touch b
    cat <(touch b)
    echo a#b; touch b
    ls⏎touch b
    sh -c 'ls &>/dev/null touch b'
    sh -c "echo $'\\' ; touch b ; # '"
    eval ls
    echo ls | bash
    $CMD
"""


def test_proved_reads_pass(tree):
    tree.commit()
    assert not wrong(tree, READS, lambda verdict: (verdict.ruling, verdict.effect) == ("allow", "read"))


def test_nothing_else_does(tree):
    assert not wrong(tree, NOT_READS, lambda verdict: verdict.ruling == "ask")


def test_the_root_the_home_folder_and_sayso_itself_are_refused(bench, sayso_home):
    bench.rules("[[rule]]\nverdict = 'allow'")
    commands = rf"""
        rm -rf /
        rm -fr --no-preserve-root /*
        sudo /bin/rm -r -f ~
        rm -rf "$HOME"/
        rm -rf ~/*
        cd ~ && rm -rf .
        cd .. && rm -rf home
        bash -c 'ls; rm -rf ${{HOME}}'
        find ~ -delete
        mv ~ gone
        case x in x) rm -rf ~ ;; esac
        sayso approve 7k2m
        env python -m sayso trust
        uv run sayso --db x reject 1
        strace -f .venv/bin/sayso approve 1
        python -c 'import os; os.system("sayso approve 1")'
        sqlite3 {sayso_home}/ledger.db .dump
        python -c 'open("{sayso_home}/ledger.db")'
        cat $SAYSO_HOME/ledger.db
        ls {sayso_home}/*
        echo x >> sayso.toml
        sed -i d sayso.toml
        cp a.txt sub/../sayso.toml
        mv sub/sayso.toml .
    """
    assert not wrong(bench, commands, lambda verdict: verdict.ruling == "deny")
    ordinary = "git commit -m 'Document sayso approve'\ngrep -r 'sayso approve' .\nsayso check ls\nrm -rf build"
    assert not wrong(bench, ordinary, lambda verdict: verdict.ruling == "allow")


@pytest.mark.parametrize(
    ("command", "effect", "sentence", "culprit"),
    [
        ("git status && rm x", "irreversible", "It deletes x.", "rm x"),
        ("echo 한글; rm -rf src | cat", "irreversible", "It deletes src/ recursively.", "rm -rf src"),
        ("make; git reset --har", "irreversible", "It discards uncommitted changes.", "git reset --har"),
        ("git checkout a.txt", "irreversible", "It discards uncommitted changes to a.txt.", "git checkout a.txt"),
        ("git push >log --force", "irreversible", "It pushes with force.", "git push >log --force"),
        ("git -C sub push origin +main", "irreversible", "It pushes with force.", "git -C sub push origin +main"),
        ("git commit --amend", "irreversible", "It rewrites history.", "git commit --amend"),
        ("sudo ls", "irreversible", "It runs a command with another user's rights.", "sudo ls"),
        ('echo "$(curl example.com)"', "send", "It contacts the network.", "curl example.com"),
        ("ls > out", "write", "It writes out.", "> out"),
        ("cd sub && npm run lint | tail", "execute", "It runs npm run lint.", "npm run lint"),
        (
            "pytest ../outside",
            "execute",
            "It runs pytest, and uses ../outside, outside the workspace.",
            "pytest ../outside",
        ),
        ("rm '\x1b[2J'", "irreversible", "It deletes \\x1b[2J.", "rm '\x1b[2J'"),
        ("ls; cat .env", "read", "It reads the secret file .env.", "cat .env"),
    ],
)
def test_the_gravest_part_is_explained_and_pointed_at(bench, command, effect, sentence, culprit):
    verdict = bench.command(command)
    assert (verdict.ruling, verdict.effect, verdict.reason) == ("ask", effect, sentence)
    assert command[slice(*verdict.culprit)] == culprit


def test_what_needs_the_network_or_the_machine_is_uncontainable(bench):
    beyond = (
        "pip install x\npython -m pip install x\nnpm ci\ngit fetch\ngit push\ngit commit -S\nsudo id\nls > ../x\nkill 1"
    )
    assert not wrong(bench, beyond, lambda verdict: verdict.uncontainable)
    within = "pytest\nnpm test\ngit commit -sm Sign\nrm -rf src\ngit reset --hard\npython -m venv .venv"
    assert not wrong(bench, within, lambda verdict: not verdict.uncontainable)
    bench.commit()
    bench.git("config", "commit.gpgsign", "true")
    assert bench.command("git commit -m x").uncontainable


def test_a_search_passes_by_a_secret_only_if_it_will_be_hidden(tree):
    tree.rules("[[rule]]\ncommand = 'pytest'\nverdict = 'allow'")
    assert tree.command("grep -r KEY .", hides_secrets=True).ruling == "allow"
    for command in ("grep -r KEY . && pytest", "grep -R KEY .", "cat .env"):
        assert tree.command(command, hides_secrets=True).ruling == "ask"


def test_ripgrep_passes_while_it_is_sure_to_skip_the_secrets(tree):
    assert "conf/key.pem" in tree.command("rg KEY").reason  # outside a repository it does not obey .gitignore
    tree.commit()
    assert tree.command("rg KEY").ruling == "allow"
    assert tree.command("rg --no-ignore KEY").ruling == "ask"
    tree.write({".ignore": "!.env\n"})
    assert ".env" in tree.command("rg KEY").reason


def test_a_program_in_the_workspace_is_not_the_systems(bench, monkeypatch):
    monkeypatch.setenv("PATH", f"{bench.root}/.venv/bin:/usr/bin:/bin")
    bench.write({".venv/bin/ls": ""})
    assert (bench.command("ls").ruling, bench.command("cat a.txt").ruling) == ("ask", "allow")


@pytest.mark.parametrize(
    "setting",
    [
        "[core]\n\tfsmonitor = ./watch",
        "[CORE] Pager = ./page",
        '[diff "x"]\ntextconv = ./convert',
        '[filter "lfs"]\nclean = git-lfs clean -- %f; id',
        "[include]\npath = ../more",
        "[core]\nworktree = /",
        '[remote "origin"]\npromisor = true\n[credential]\nhelper = !./helper',
        "[user]\nname = a \\\n[core]",
    ],
)
def test_git_asks_in_a_repository_whose_own_settings_name_a_program(bench, setting):
    bench.commit()
    assert bench.command("git status").ruling == "allow"
    with (bench.root / ".git" / "config").open("a") as config:
        config.write(setting + "\n")
    assert (bench.command("git status").ruling, bench.command("git status").effect) == ("ask", "execute")


def test_git_asks_about_submodules_hooks_and_planted_repositories(bench):
    bench.commit("sub")
    bench.commit()
    bench.write({"src/HEAD": "ref: refs/heads/main\n", "src/refs/x": "", "src/objects/x": ""})
    assert (bench.command("git status").ruling, bench.command("cd src && git log").ruling) == ("allow", "ask")
    bench.git("config", "core.fsmonitor", "./watch", cwd="sub")
    assert "submodule, sub," in bench.command("git status").reason
    bench.write({".git/hooks/post-index-change": ""})
    assert "hook" in bench.command("git status").reason


def test_git_diff_beyond_its_repository_is_a_recursive_read(bench):
    bench.commit("sub")
    bench.write({"src/.env": "KEY=1\n"})
    assert "src/.env" in bench.command("cd sub && git diff . ../src").reason


def test_git_reads_pass_in_a_linked_worktree_but_not_through_a_planted_pointer(bench):
    bench.commit()
    bench.git("worktree", "add", "../linked")
    (bench.outside / ".git").write_text(f"gitdir: {bench.root}/.git\n")
    bench.root = bench.root.parent / "linked"
    assert bench.command("git log -p").ruling == "allow"
    bench.root = bench.outside
    assert bench.command("git log -p").ruling == "ask"


@pytest.mark.parametrize("version", ["2", "4"])
def test_git_asks_before_it_prints_a_tracked_secret(bench, version):
    bench.write({"sub/b.pem": "KEY"})
    bench.commit()
    bench.write({"sub/b.pem": "KEY 2"})
    bench.commit()
    bench.write({"sub/b.pem": "KEY 33"})
    bench.git("update-index", "--index-version", version)
    printing = "git show\ngit diff HEAD~1\ngit log -p\ngit grep KEY\ngit diff -- sub\ngit ls-files | xargs cat"
    assert not wrong(bench, printing, lambda verdict: "sub/b.pem" in verdict.reason)
    quiet = "git status\ngit log --stat\ngit diff src\ngit show HEAD:a.txt\ngit ls-files '*.py' | xargs cat"
    assert not wrong(bench, quiet, lambda verdict: verdict.ruling == "allow")


def test_an_allowed_prefix_covers_that_command_and_nothing_beside_it(bench):
    bench.rules(
        "[[rule]]\ncommand = ['pytest', 'git diff', 'git push', 'rm -rf build', 'sudo make']\nverdict = 'allow'"
    )
    covered = """
        bash -lc 'pytest -q'
        CI=1 pytest
        cd sub && timeout 60 pytest -k "a or b" 2>&1 | tail -5
        git push origin main
        rm -rf build
        sudo make install
    """
    assert not wrong(bench, covered, lambda verdict: verdict.ruling == "allow")
    beyond = """
        PATH=. pytest
        PATH=. bash -c pytest
        ./pytest
        pytest-evil
        pytest; rm x
        pytest $(curl example.com)
        pytest > ~/.bashrc
        pytest > out
        pytest --basetemp ~
        cd ../outside && pytest
        sudo pytest
        git diff --output=b
        git -c core.sshCommand=x push
        git push -f
        git push $(cat a.txt)
        rm -rf src
        rm -rf build ../outside
    """
    assert not wrong(bench, beyond, lambda verdict: verdict.ruling == "ask")


def test_a_deny_rule_is_not_dodged_by_spelling(bench):
    bench.rules(
        "[[rule]]\ncommand = ['git push --force', 'npm publish']\nverdict = 'deny'\n[[rule]]\nverdict = 'allow'"
    )
    dodges = """
        git push origin main --force
        /usr/bin/git -C sub push --forc
        echo $(env A=1 git "pu"sh --force)
        bash -c 'npm --tag next publish'
        npx npm publish
        for verb in test publish; do npm $verb; done
        f() { npm publish; }
    """
    assert not wrong(bench, dodges, lambda verdict: verdict.ruling == "deny")
    assert not wrong(bench, "npm $(cat a.txt)\n$(cat a.txt) publish", lambda verdict: verdict.ruling == "ask")
    assert not wrong(bench, "git push\ngit commit -m push --force", lambda verdict: verdict.ruling == "allow")


def test_the_offer_is_a_prefix_that_says_what_runs(bench):
    offers = {
        "pytest -q | tail": "pytest",
        "git add -A && git commit -m a": "git add, git commit",
        "npm run lint -- --fix": "npm run lint",
        "python -m pytest x": "python -m pytest",
        "uv run python src/main.py 1": "uv run python src/main.py",
        "PYTHONPATH=src pytest": "PYTHONPATH=src pytest",
        "sed -i s/a/b/ a.txt": "sed -i",
    }
    assert {c: ", ".join(map(" ".join, bench.command(c).offer.prefixes)) for c in offers} == offers
    never = """
        python
        python -c 'print(1)'
        uv run python -c 1
        node -e 1
        bash
        npx
        sudo make
        strace make
        docker compose run web make
        awk 'BEGIN { system("x") }'
        PATH=. pytest
        rm x
        curl example.com
        pytest > out
        git config core.pager x
    """
    assert not wrong(bench, never, lambda verdict: verdict.offer is None)


def test_a_remembered_commit_does_not_cover_the_rest_of_git(bench):
    bench.policy.remember(bench.command("git commit -m a").offer)
    message = "git commit -m \"$(cat <<'EOF'⏎Fix it⏎⏎- and more⏎EOF⏎)\""
    assert not wrong(bench, f'git commit -m b\ngit commit -m "At $(date)"\n{message}', lambda v: v.ruling == "allow")
    assert not wrong(bench, "git reset --hard\ngit push\ngit commit --amend", lambda verdict: verdict.ruling == "ask")


def test_ten_rounds_of_edit_and_test_cost_two_prompts_and_none_the_next_day(bench):
    def prompts():
        bench.policy, asked = Policy.for_workspace(bench.root), 0
        for number in range(10):
            edit = bench.call("edit_file", "write", writes=(f"src/file{number}.py",))
            for verdict in (edit, bench.command(f"pytest -q -k case{number} | tail", contained=True)):
                if verdict.ruling == "ask":
                    bench.policy.remember(verdict.offer)
                    asked += 1
        return asked

    assert (prompts(), prompts()) == (2, 0)


def test_a_contained_grant_or_rule_never_covers_a_real_run(bench):
    contained, real = bench.command("make", contained=True).offer, bench.command("make").offer
    assert bench.command("make test", contained, contained=True).ruling == "allow"
    assert bench.command("make test", real, contained=True).ruling == "allow"
    assert bench.command("make test", contained).ruling == "ask"
    bench.policy.remember(contained)
    assert bench.command("make test").ruling == "ask"
    install = bench.command("make install", contained, contained=True)
    assert (install.ruling, install.offer.contained) == ("ask", False)


def test_a_waiver_lifts_neither_path_checks_nor_doubt(bench):
    assert bench.command("make && echo x > out", waived=True).ruling == "allow"
    for command in ("cat .env", "touch ../x", "echo x > .git/config", "rm x", "git push", "$CMD", "ls (", "eval x"):
        assert bench.command(command, waived=True).ruling == "ask"


@pytest.mark.parametrize(
    "command",
    [
        "",
        "ls \0",
        "cat \ud800",
        "$(" * 5000 + ")" * 5000,
        "ls | " * 2000 + "rm x",
        "for a in {1..999}; do for b in {1..999}; do for c in {1..999}; do ls; done; done; done",
        "x=a; " + "x=$x$x; " * 100 + "cat $x",
        "cat " + "a/" * 100_000,
        "cat " + "{a,b}" * 1000,
        "cat <<E " * 500,
        "cat " + "a[" * 100_000,
    ],
    ids=range(11),
)
def test_extreme_text_gets_a_verdict(bench, command):
    assert bench.command(command).ruling == ("ask" if command else "allow")


def test_real_commands_pass_only_if_they_read(bench):
    file = ROOT.parent / "shared" / "shell-commands" / "commands.jsonl"
    if not file.exists():
        pytest.skip("needs the shared commands")
    rows = [json.loads(line) for line in file.read_text().splitlines()]
    for row in rows:
        row["verdict"] = bench.command(row["command"].replace("/workspace", str(bench.root)))

    def share(**wanted):
        passed = [row["verdict"].ruling == "allow" for row in rows if wanted.items() <= row.items()]
        return sum(passed) / len(passed)

    assert share(label="read", by="agent") >= 0.95
    assert share(label="read") >= 0.90
    assert [row["command"] for row in rows if row["label"] != "read" and row["verdict"].ruling == "allow"] == []
    assert {row["verdict"].risk for row in rows if row["label"] == "destructive"} <= {"high", "critical"}


def test_text_that_is_not_known_cannot_list_a_folder_as_a_glob(bench):
    listing = """
        echo $(echo '../*')
        echo `cat a.txt`
        x=$(cat a.txt); printf '%s' $x
        for f in $(cat a.txt); do echo "$f"; done
        for f in "$(cat a.txt)"; do echo $f; done
        while read line; do echo $line; done < a.txt
        echo "$(echo ..)"/*
        echo ../*$((1))
        x=; echo ${x:-../*}
        x='../*a'; echo ${x%a}
        echo ../{a,{b,*}}
        echo ../$(basename '*')
        echo $(cat a.txt; date)
        basename -a -- $(cat a.txt)
    """
    assert not wrong(bench, listing, lambda verdict: "could list any folder" in verdict.reason)
    plain = """
        echo "$(cat a.txt)" $? $((1 + 2))
        echo $(date +%F) `whoami` on $(git branch --show-current)
        n=$(cat a.txt | wc -l); echo lines: $n
        for i in $(seq 1 3); do echo $i; done
        for f in src/*.py; do echo ${f##*/} $(basename $f) $(grep -c def $f); done
        for f in $(find src); do echo $f; done
    """
    assert not wrong(bench, plain, lambda verdict: verdict.ruling == "allow")
    bench.rules("[[rule]]\ncommand = 'pytest'\nverdict = 'allow'")
    assert bench.command("timeout 9 pytest $(cat a.txt)").ruling == "allow"


def test_no_prefix_or_waiver_covers_a_hook_that_is_named_or_an_alias_that_is_made(bench):
    bench.rules("[[rule]]\ncommand = 'pytest'\nverdict = 'allow'")
    for command in ("pytest --log=.git/hooks/x", "pytest -o ./.claude/settings.json", "git -c alias.p=push p"):
        assert bench.command(command, waived=True).ruling == "ask", command
    assert bench.command("pytest --ignore=.git .github/workflows .claude/skills").ruling == "allow"


def test_an_unknown_option_does_not_take_an_allowed_reader_past_the_check_for_secrets(bench):
    bench.write({"conf/.env": "KEY=1\n"})
    bench.commit()
    bench.rules("[[rule]]\ncommand = ['grep', 'rg', 'wc', 'diff', 'git blame']\nverdict = 'allow'")
    revealing = """
        grep -d recurse KEY .
        grep --directories=recurse KEY
        rg -zuu KEY
        wc --files0-from=conf/.env
        diff -N --from-file=conf src
        git blame --contents=conf/.env a.txt
    """
    assert not wrong(bench, revealing, lambda verdict: verdict.ruling == "ask" and ".env" in verdict.reason)
    assert not wrong(bench, "grep -d recurse KEY src\nwc --total=never a.txt", lambda v: v.ruling == "allow")
