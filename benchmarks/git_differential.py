"""Runs generated sequences of git commands in two copies of a repository: as Tacit's commands in one, and plainly in
the other. After every step both must have the same exit status, refs, reflogs, index, state and working tree.
Every question is answered with yes. A real reflog never shrinks, so expiry is turned off.

    python benchmarks/git_differential.py [--sequences 40] [--steps 30] [--seed 0]
"""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tacit import Config, Harness
from tacit.broker.user import User
from tacit.contracts.questions import Answer

WHO = {"NAME": "Sam", "EMAIL": "sam@example.invalid", "DATE": "2020-01-01T00:00:00Z"}
ENV = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in WHO.items()}
ENV |= {"GIT_EDITOR": "true", "GIT_CONFIG_GLOBAL": os.devnull}
FILES = ("a", "b", "src/c", "src/d e", "src/deep/ü")
BRANCHES = ("main", "one", "two", "fix/three", "guarded")
# Only `guarded` changes the masked and protected files, so that no step conflicts in one.
START = """
git init -q -b main $FORMAT; git config gc.reflogExpire never; git config gc.reflogExpireUnreachable never
mkdir -p src/deep .github/workflows
for name in a b src/c .github/workflows/ci.yml AGENTS.md .env; do seq 9 > $name; echo $name >> $name; done
git add -A; git commit -qm first; git branch one; git checkout -qb guarded
echo 2 | tee -a .github/workflows/ci.yml .env > src/CLAUDE.md; git rm -q AGENTS.md; git add -A; git commit -qm guarded
git checkout -q main
"""
STATE = """
git for-each-ref; cat .git/HEAD; git ls-files -s -v; git status --porcelain; git stash list --format='%H %gs'
git reflog --format='%H %gs' HEAD; git config --get-regexp '^(branch|remote)[.]'
ls .git | grep -E '^(MERGE_HEAD|CHERRY_PICK_HEAD|REVERT_HEAD|BISECT_START|rebase-merge|sequencer)$'
find . -name .git -prune -o ! -type d -printf '%p %y %m %l\\n' | sort
find . -name .git -prune -o -type f -print0 | sort -z | xargs -0 cksum; git fsck --strict --no-dangling 2>&1
"""


def step(chance: random.Random) -> str:
    file, other = (f"'{each}'" for each in chance.sample(FILES, 2))
    branch, number = chance.choice(BRANCHES), chance.randrange(1000)
    edit = f"mkdir -p src/deep; echo {number} >> {file}"
    groups = [
        [f"{edit}; git add -A; git commit -qm c{number}"],
        [f"{edit}; git commit -qam c{number}", f"{edit}; git add {file}; git commit -q --amend -m c{number}"],
        [edit, f"{edit}; git add {file}", f"{edit}; git add -N {file}", f"chmod +x {file}; git add ."],
        [f"git checkout -q {branch}", f"git switch -qc {branch}", "git checkout -q --detach", "git checkout -q -"],
        [f"git checkout -q {branch}"],
        [f"git merge -q {branch}", f"git merge -q --no-ff {branch}", f"git merge -q --squash {branch}"],
        [f"git rebase -q {branch}", "git rebase -qi HEAD^", f"git cherry-pick {branch}", "git revert HEAD"],
        [f"git add -A; git {each} --continue" for each in ("rebase", "merge", "cherry-pick")],
        [f"git {each} --abort" for each in ("rebase", "merge", "cherry-pick", "revert")],
        ["git stash -q", "git stash -qu", "git stash pop -q", "git stash drop -q", "git stash apply -q"],
        ["git reset -q --hard", "git reset -q --hard HEAD^", f"git reset -q {file}", f"git restore {file}"],
        [f"git tag t{number % 3}", f"git tag -am tag t{number % 3}", f"git tag -d t{number % 3}", "git notes add -m n"],
        ["git branch -D two", "git branch -m one two", f"git branch -u {branch}", "git pack-refs --all", "git gc -q"],
        [f"git rm -q {file}", f"git mv {file} {other}", "git clean -qfd", f"ln -s a link{number}; git add -A"],
        ["git bisect start HEAD main~1", "git bisect good", "git bisect reset"],
    ]
    return chance.choice(chance.choice(groups))


def shell(folder: Path, line: str, **env: str) -> subprocess.CompletedProcess[str]:
    env = {"PATH": os.environ["PATH"], **ENV, **env}
    return subprocess.run(["sh", "-c", line], cwd=folder, env=env, capture_output=True, text=True)


def compare(seed: int, steps: int, folder: Path) -> str | None:
    """What first differs, or None."""
    chance, inside, outside = random.Random(seed), folder / "inside", folder / "outside"
    inside.mkdir()
    shell(inside, START, FORMAT="--object-format=sha256" * (seed % 4 == 3)).check_returncode()
    shutil.copytree(inside, outside, symlinks=True)
    library = {"strictMode": False, "allowedRoots": [str(inside)]}
    done = []
    with Harness(Config.from_dict({"executionTimeoutMs": 300_000, "libraryConfig": library})) as harness:
        for _ in range(steps):
            done.append(line := step(chance))
            expected = shell(outside, line)
            result = harness.execute(
                'with request_filesystem(".") as fs, request_exec(["sh", "git"], fs=fs) as ex:\n'
                f"    done = ex.run(['sh', '-c', {line!r}], env={ENV!r})\nprint(done.returncode, done.stderr)",
                user=User(ask=lambda question: Answer("once")),
            )
            states = [shell(each, STATE).stdout.splitlines() for each in (outside, inside)]
            if result.output.split()[:1] != [str(expected.returncode)] or states[0] != states[1]:
                lines = [f"outside only: {each}" for each in states[0] if each not in states[1]]
                lines += [f"inside only: {each}" for each in states[1] if each not in states[0]]
                said = [f"outside: {expected.returncode} {expected.stderr}", f"inside: {result.output}{result.error}"]
                return "\n".join([f"seed {seed}, after:", *done, *said, *result.notes, *lines])
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("sequences", 40), ("steps", 30), ("seed", 0)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options, failures = parser.parse_args(), 0
    for seed in range(options.seed, options.seed + options.sequences):
        with tempfile.TemporaryDirectory() as folder:
            os.environ["XDG_STATE_HOME"] = f"{folder}/state"
            if difference := compare(seed, options.steps, Path(folder).resolve()):
                print(difference, end="\n\n", flush=True)
                failures += 1
    print(f"{options.sequences - failures} of {options.sequences} sequences of {options.steps} steps agree")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
