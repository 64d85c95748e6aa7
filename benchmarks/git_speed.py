"""What the private `.git` costs in a repository of 5,000 files: `python benchmarks/git_speed.py [COMMITS]`."""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time

from tacit import Config, Harness

FILES, RUNS = 5000, 15
BARE_BUBBLEWRAP = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "true"]
COMMIT = ["sh", "-c", "echo x >> package0/module0/file0.py; git commit -qam x"]


def make_history(commits):
    """Each commit changes one file, and every thousandth the `.env`."""

    def change(number, content):
        path = f"package{number // 500}/module{number // 10}/file{number}.py" if content % 1000 else ".env"
        text = f"value = {number}, {content}\n" * 20
        return f"M 100644 inline {path}\ndata {len(text)}\n{text}\n"

    def commit(number, changes):
        return f"commit refs/heads/main\ncommitter S <s@example.invalid> {10**9 + number} +0000\ndata 1\nx\n{changes}"

    first = commit(0, "".join(change(number, 1) for number in range(FILES)))
    stream = first + "".join(commit(number, change(number * 7919 % FILES, number)) for number in range(1, commits))
    subprocess.run("git init -q -b main; git config user.name S; git config user.email s@example.invalid", shell=True)
    subprocess.run(["git", "fast-import", "--quiet"], input=stream.encode(), check=True)
    subprocess.run("git reset -q --hard; sleep 1; git status -s", shell=True, check=True)


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def usual(work):
    return statistics.median(seconds(work) for _ in range(RUNS))


def command(harness, argv):
    scope = "request_filesystem() as fs, request_exec(['true', 'git', 'sh'], fs=fs) as ex"
    result = harness.execute(f"with {scope}: ex.run({argv!r}, check=True)")
    assert result.status == "ok" and not result.notes, result


def outside(argv):
    subprocess.run(argv, check=True, stdout=subprocess.DEVNULL)


def main():
    commits = int(sys.argv[1]) if sys.argv[1:] else 100_000
    config = Config.from_dict({"executionTimeoutMs": 600_000, "libraryConfig": {"strictMode": False}})
    with tempfile.TemporaryDirectory() as root, tempfile.TemporaryDirectory() as state:
        os.environ["XDG_STATE_HOME"] = state
        os.chdir(root)
        make_history(commits)
        rows = {}
        with Harness(config) as harness:
            harness.execute("1")
            rows["The first command ever"] = seconds(lambda: command(harness, ["true"]))
        with Harness(config) as harness:
            harness.execute("1")
            rows["The first command of a later server"] = seconds(lambda: command(harness, ["true"]))
            for name, argv in (("`true`", ["true"]), ("`git status`", ["git", "status"]), ("A commit", COMMIT)):
                rows[name] = usual(lambda argv=argv: command(harness, argv))
        rows["Outside: `git status`"] = usual(lambda: outside(["git", "status"]))
        rows["Outside: a commit"] = usual(lambda: outside(COMMIT))
        rows["Outside: bare bubblewrap"] = usual(lambda: outside(BARE_BUBBLEWRAP))
    print(f"| {commits:,} commits | Time |\n|---|---|")
    print("\n".join(f"| {name} | {figure * 1000:,.0f} ms |" for name, figure in rows.items()))
    ratio = rows["`true`"] / (rows["Outside: `git status`"] + rows["Outside: bare bubblewrap"])
    print(f"`true` takes {ratio:.1f} times one `git status` plus one bare bubblewrap.")
    print(f"The server's peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB")


if __name__ == "__main__":
    main()
