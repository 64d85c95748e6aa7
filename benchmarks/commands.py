"""What it costs to confine a command: `python benchmarks/commands.py [FILES]`. The rows are timed in turn."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tacit import Config, Harness

FILES_PER_FOLDER = 10
DEPENDENCIES = 40_000
NEW_FILES = 2000
RUNS = 21
BARE = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "true"]
CONFIG = {"libraryConfig": {"commandPermissions": ["*"], "networkPermissions": ["example.com"]}}
MAKING = f"rm -rf node_modules/new; mkdir -p node_modules/new; cd node_modules/new; seq {NEW_FILES} | xargs touch"


def lay_out(top, files):
    for number in range(files // FILES_PER_FOLDER):
        folder = top / f"package{number // 100}" / f"module{number}"
        folder.mkdir(parents=True)
        for each in range(FILES_PER_FOLDER):
            (folder / f"file{each}.py").write_text(f"{number}, {each}\n")


def repository(root, files):
    lay_out(root, files)
    (root / ".env").write_text("KEY=1\n")
    (root / ".gitignore").write_text(".env\nnode_modules\n")
    commit = "git init -q && git add -A && git -c user.name=A -c user.email=a@example.invalid commit -qm first"
    subprocess.run(commit, shell=True, cwd=root, check=True)


def outside(argv, root):
    return lambda: subprocess.run(argv, cwd=root, check=True, stdout=subprocess.DEVNULL)


def inside(harness, argv, *, net=False):
    scopes = "request_filesystem() as fs, " + "request_network(['example.com']) as net, " * net
    code = f"with {scopes}request_exec({argv[:1]}, fs=fs{', net=net' * net}) as ex: ex.run({argv}, check=True)"

    def run():
        result = harness.execute(code)
        assert result.status == "ok", result.error or result.diagnostics

    return run


def milliseconds(work):
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def harness_in(root):
    os.chdir(root)
    harness = Harness(Config.from_dict(CONFIG))
    harness.execute("1")
    return harness


def main(folder, files):
    os.environ["XDG_STATE_HOME"] = str(folder / "state")
    repository(plain := folder / "plain", files)
    shutil.copytree(plain, laden := folder / "laden")
    shutil.copytree(plain, alone := folder / "alone")  # git's lock there would make the next command look again
    lay_out(laden / "node_modules", DEPENDENCIES)
    time.sleep(1.1)  # git reads a file again while it is as new as the index
    for root in (plain, laden, alone):
        outside(["git", "status"], root)()
    with harness_in(plain) as first, harness_in(laden) as second:
        rows = {
            "`git status`, outside": outside(["git", "status"], alone),
            "A bare bubblewrap": outside(BARE, plain),
            "`true`": inside(first, ["true"]),
            f"`true`, with {DEPENDENCIES:,} files in `node_modules`": inside(second, ["true"]),
            "`true`, with `net`": inside(first, ["true"], net=True),
        }
        # Apart from those, since the command after a change pays for looking at it.
        making = {
            "`git status`": inside(first, ["git", "status"]),
            "Writing one file": inside(first, ["sh", "-c", "date +%N > now"]),
            f"Removing and making {NEW_FILES:,} files, outside": outside(["sh", "-c", MAKING], laden),
            f"Removing and making {NEW_FILES:,} files": inside(second, ["sh", "-c", MAKING]),
        }
        times = {name: [] for name in rows | making}
        for group, runs in ((rows, RUNS), (making, 5)):
            for _ in range(runs + 1):
                for name, work in group.items():
                    times[name].append(milliseconds(work))
    medians = {name: statistics.median(each[1:]) for name, each in times.items()}
    print(f"| In a repository of {files:,} files | First | Median |\n|---|---|---|")
    for name, median in medians.items():
        print(f"| {name} | {times[name][0]:.0f} ms | {median:.1f} ms |")
    status, bare, nothing, with_dependencies, *_ = medians.values()
    print(f"\n`true` takes {nothing / (status + bare):.2f} times `git status` plus a bare bubblewrap.")
    print(f"`node_modules` adds {with_dependencies / nothing - 1:.0%}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch).resolve(), int(sys.argv[1]) if sys.argv[1:] else 5000)
