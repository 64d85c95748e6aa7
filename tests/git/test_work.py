"""Git's everyday work, in every kind of repository."""

import pytest

from tacit.capabilities.commands.git.copy import PrivateCopy
from tacit.workspace.history import Log
from tests.commands.helper import needs, needs_bubblewrap
from tests.git.helper import EVERY_OBJECT, SECRET, WORKFLOW

pytestmark = needs_bubblewrap


def diverge(user, **also):
    user.commit({"a": "1\n", **also})
    user.branch("topic", {"a": "2\n"})
    user.commit({"a": "3\n"}, "main")


def test_conflicts_are_finished_by_a_later_command_or_by_the_user(user, agent):
    diverge(user, **{".env": SECRET, WORKFLOW: "1"})
    agent.sh("! git merge topic")
    assert user.sh("git status --short") == "UU a\n"
    agent.sh("echo 4 > a; git commit -qam merged")
    assert user.sh("git log -1 --format='%an %p'").count(" ") == 2
    agent.sh("git reset -q --hard HEAD^; git checkout -q topic; ! git rebase main")
    user.sh("echo 5 > a; git add a; GIT_EDITOR=true git rebase --continue; git fsck --strict")
    assert (
        agent.sh("git branch --show-current; git log --format=%s; git status --short") == "topic\ntopic\nmain\nuser\n"
    )
    assert (user.read(".env"), agent.questions) == (SECRET, [])


def test_stashes_tags_bisects_and_loose_objects_last_from_command_to_command(user, agent):
    for number in range(4):
        user.commit({"a": f"{number}\n", ".env": SECRET}, f"c{number}")
    user.write({"CLAUDE.md": "untracked"})
    agent.sh("echo x > a; git stash -q; echo y > a; echo new > b; git stash -qu; git tag -am one v1; git clean -fdq")
    assert len(user.sh("git stash list").splitlines()) == 2
    assert agent.sh("git stash drop -q; git stash pop -q; cat a; git checkout -q a; git stash list") == "x\n"
    agent.sh("git bisect start HEAD HEAD~3")
    assert "c2" in agent.sh("git bisect run grep -q '[01]' a; git bisect reset")
    dangling = agent.sh("git commit-tree -m loose HEAD^{tree}").strip()
    agent.sh(f"git branch loose {dangling}; git branch -m loose loose/renamed; git gc -q")
    assert user.sh("git fsck --strict --no-dangling; git describe; git log --format=%s loose/renamed") == "v1\nloose\n"
    assert user.sh("git status --short; git stash list; ls .git | grep BISECT || true") == "?? CLAUDE.md\n"


def test_guarded_files_follow_a_checkout_but_settings_only_with_a_yes(user, agent):
    user.commit({WORKFLOW: "1", ".env": "one", ".vscode/tasks.json": "1", "AGENTS.md": "1"})
    user.sh("git checkout -qb topic; git rm -q AGENTS.md")
    user.commit({WORKFLOW: "2", ".env": "two", ".vscode/tasks.json": "2", "new/CLAUDE.md": "2"})
    user.sh("git checkout -q main")
    assert agent.sh("git grep 1 AGENTS.md; git checkout -q topic 2>&1; ! git sparse-checkout set x") == "AGENTS.md:1\n"
    assert user.sh("git status --short") == " M .vscode/tasks.json\n" and "did not follow" in agent.notes
    assert [user.read(name) for name in (WORKFLOW, ".env", "new/CLAUDE.md", "AGENTS.md")] == ["2", "two", "2", None]
    user.sh("git checkout -q .")
    agent.answer = "once"
    agent.sh("git checkout -q main")
    assert user.sh("git status --short") == "" and "+1" in agent.questions[-1].detail


def test_the_users_edit_to_a_protected_file_can_be_committed_and_is_never_lost(user, agent):
    user.commit({WORKFLOW: "1", "a": "1"})
    user.write({WORKFLOW: "2", "AGENTS.md": "new", ".claude/settings.json": "{}", "tacit.json": "{}"})
    assert (
        agent.sh("echo 2 > a; git stash -q; git reset -q --hard; git status --short")
        == f" M {WORKFLOW}\n?? AGENTS.md\n"
    )
    agent.sh("git add -A; git commit -qm two")
    assert user.sh(f"git show HEAD:{WORKFLOW} HEAD:AGENTS.md; git status --short") == "2new?? .claude/\n?? tacit.json\n"
    agent.sh("git reset -q HEAD^")
    assert (user.read(WORKFLOW), user.read("AGENTS.md"), agent.questions) == ("2", "new", [])


def test_a_conflict_in_a_protected_file_is_resolved_by_a_file_operation(user, agent):
    user.commit({WORKFLOW: "1\n"})
    user.branch("topic", {WORKFLOW: "2\n", "new": "new"})
    user.commit({WORKFLOW: "3\n"})
    agent.sh("! git merge topic; git merge --abort; ! git rebase topic; git rebase --abort")
    assert user.sh("git status --short") == "" and "file operation" in agent.notes
    agent.sh("! git rebase topic")
    assert user.sh(f"git status --short; cat {WORKFLOW}") == f"UU {WORKFLOW}\n2\n"
    assert "Read-only" in agent.error(f"git checkout --theirs {WORKFLOW}")
    agent.answer = "once"
    agent.execute(f'with request_filesystem(".") as fs: fs.write_text({WORKFLOW!r}, "4")')
    agent.sh("git add -A; git rebase --continue")
    assert user.sh(f"git status --short; git show main:{WORKFLOW} main^:new") == "4new" and len(agent.questions) == 1


def test_a_merge_of_stand_ins_is_never_a_secrets_new_version(user, agent):
    user.commit({".env": "1\n"})
    user.branch("topic", {".env": "2\n"})
    user.commit({".env": "3\n"})
    agent.sh("! git merge -X theirs topic")
    assert user.sh("git status --short; cat .env") == "UU .env\n3\n"


def test_husky_does_not_install_itself_and_its_hooks_run(user, agent):
    user.commit({".husky/pre-commit": "#!/bin/sh\necho hook $HUSKY"})
    user.sh("git config core.hooksPath .husky")
    assert agent.sh("echo install $HUSKY; git commit -q --allow-empty -m x 2>&1") == "install 0\nhook\n"


def test_the_repositorys_own_ignore_list_holds_unless_a_link_in_the_project_names_it(user, agent):
    user.commit({"../list": "*.log", "../outside/diary": SECRET})
    user.sh("git config core.excludesFile ../list")
    assert agent.sh("touch a.log; git status --short") == ""
    user.sh("ln -s ../outside/diary list; git config core.excludesFile list")
    assert SECRET not in agent.sh("cat $(git config core.excludesFile)")


def test_a_secret_can_be_untracked_and_stays_on_disk(user, agent):
    user.commit({".env": SECRET})
    agent.answer = "once"
    agent.sh("git rm -q --cached .env; git commit -qm untrack")
    assert (user.sh("git ls-files"), user.read(".env")) == ("", SECRET)


def test_undo_takes_back_a_hard_reset(user, agent):
    user.commit({"a": "1", WORKFLOW: "1"})
    user.commit({"a": "2", WORKFLOW: "2"}, "second")
    user.write({"a": "unsaved"})
    agent.sh("git reset -q --hard HEAD^")
    assert user.read(WORKFLOW) == "1"
    Log().undo()
    assert user.sh("git log -1 --format=%s; git status --short; cat a") == "second\n M a\nunsaved"


def test_a_ref_moves_only_from_the_value_that_it_had(user, agent):
    user.commit({"a": "1", "b": "1", ".gitignore": "up\ngo\n"})
    with agent.meanwhile(user.root, "echo 2 > a; git commit -qm agent a; git tag kept"):
        user.sh("echo 2 > b; git commit -qm mine b")
    assert (
        user.sh("git log --format=%s; git log -1 --format=%s kept; git status --short") == "mine\nuser\nagent\n M a\n"
    )
    assert "refs/heads/main meanwhile" in agent.notes
    with agent.meanwhile(user.root, "git add a"):
        user.sh("echo 3 > b; git add b")
    assert user.sh("git status --short") == "M  a\nM  b\n"


@pytest.mark.parametrize(
    "making",
    ["git init -q --object-format=sha256", "git init -q; git config core.splitIndex true; git config index.version 4"],
)
def test_other_formats(user, agent, making):
    user.sh(making)
    user.commit({"a": "1\n", "d/b": "1\n", ".env": SECRET})
    assert SECRET not in agent.sh(
        f"echo 2 > a; git commit -qam two; git update-index --split-index; git rm -q d/b; {EVERY_OBJECT}"
    )
    assert user.sh("git fsck --strict; git log --format=%s; git status --short") == "two\nuser\nD  d/b\n"


def test_the_users_sparse_checkout_stays(user, agent):
    user.commit({"in/a": "1\n", "out/b": "1\n", ".env": SECRET})
    user.branch("topic", {"out/b": "2\n", "out/c": "2\n"})
    user.sh("git sparse-checkout set --sparse-index in")
    agent.sh("git checkout -q topic; echo 2 > in/a; git commit -qam two")
    assert user.sh("git status --short; ls; git show --name-only --format=") == "in\nin/a\n"


def test_a_root_below_the_top_sees_nothing_outside_it(user, agent_with):
    user.commit({"web/a": "1\n", "web/same": "same", "api/same": "same", "api/b": SECRET, ".gitignore": "*.log\n"})
    user.branch("topic", {"api/b": "2"})
    agent = agent_with(allowedRoots=["web"])
    shown = agent.sh(f"echo 2 > a; touch x.log; git add .; git commit -qm two; git log -p --all; {EVERY_OBJECT}")
    assert SECRET not in shown and "+same" in shown
    agent.sh("git merge -q topic")
    assert user.sh("git status --short; git show --name-only --format= HEAD^; cat api/b") == "web/a\n2"
    assert "masked" in agent.sh("git clone -q .. copy; cat copy/api/b") and SECRET not in agent.sh(
        "cd copy; git log -p"
    )
    agent.sh("printf 2 > like; git add like; git commit -qm like")
    assert user.sh("git show HEAD:web/like") == "2"


def test_linked_worktrees(user, agent, agent_with):
    user.commit({"a": "1\n", WORKFLOW: "1", ".env": SECRET})
    user.sh("git worktree add -q ../linked -b linked")
    agent_with(allowedRoots=["../linked"]).sh("echo 2 > a; git commit -qam two; ! git checkout -q main")
    agent.sh("git worktree add -q inner -b inner; git worktree prune")
    assert SECRET not in agent.sh("cd inner; echo 3 > a; git commit -qam three; cat .env")
    assert (
        user.sh("git log --format=%s --no-walk=unsorted linked inner --; git -C inner status --short") == "two\nthree\n"
    )
    agent.sh("git worktree remove inner; test ! -e inner")
    assert len(user.sh("git worktree list").splitlines()) == 2 and not (user.root / "inner").exists()


def test_submodules(user, agent):
    user.sh(f"git init -q ../lib; cd ../lib; echo 1 > a; echo {SECRET} > .env; git add .; git commit -qm lib")
    user.commit({"a": "1"})
    user.sh("git -c protocol.file.allow=always submodule -q add ../lib lib; git commit -qm sub")
    assert SECRET not in agent.sh("cd lib; echo 2 > a; git commit -qam two; git log -p; cd ..; git commit -qam bump")
    agent.sh('git -c protocol.file.allow=always submodule -q add "$PWD/lib" second; git commit -qm second')
    assert user.sh("git status --short; git submodule -q foreach 'git fsck && git log -1 --format=%s'") == "two\ntwo\n"
    user.sh("git -C second branch kept")
    agent.sh("git submodule -q deinit second; test ! -e second/a")
    agent.sh("git -c protocol.file.allow=always submodule -q update --init second; git rm -qf lib")
    assert user.sh("git status --short; git -C second log -1 --format=%s kept") == "M  .gitmodules\nD  lib\ntwo\n"


def test_init_and_clone_leave_clean_repositories(user, agent):
    user.write({"a": "1", "AGENTS.md": "mine", ".env": SECRET, ".claude/settings.json": "{}"})
    agent.sh("git init -q; git add .; git commit -qm first; git config core.fsmonitor 'touch ran'")
    agent.sh("git clone -q . copy; cd copy; git commit -q --allow-empty -m second; cp /bin/true .git/hooks/pre-commit")
    assert user.sh("git status --short a; git -C copy fsck --strict; git -C copy log --format=%s") == "second\nfirst\n"
    assert user.read("ran") is None and not (user.root / "copy/.git/hooks/pre-commit").exists()
    assert user.sh("git ls-files") == "AGENTS.md\na\n" and user.read("copy/AGENTS.md") is None
    assert agent.sh("git -C copy remote -v; rm -rf copy").startswith("origin")
    assert not (user.root / "copy").exists()


def test_a_clone_with_a_submodule_can_be_removed_and_a_wrecked_copy_is_replaced(user, agent):
    user.commit({"a": "1", "docs/AGENTS.md": "1"})
    agent.answer = "once"
    adding = "-c protocol.file.allow=always submodule -q add $PWD lib"
    agent.sh(f"git init -q docs; git -C docs add .; git init -q top; git -C top {adding}")
    agent.sh("rm -r top; ! rm -r docs; mkdir -p .git/$(seq -s/ 120)")
    assert agent.sh("git log --format=%s; ls; ls docs") == "user\na\ndocs\nAGENTS.md\n"


def test_a_clones_protected_files_come_with_a_yes_and_go_only_with_the_clone(user, agent):
    user.commit({WORKFLOW: "1", "AGENTS.md": "1"})
    user.sh("git clone -q . users")
    agent.answer = "once"
    agent.sh("git clone -q . in/copy; echo evil > in/copy/.github/workflows/more.yml")
    assert user.sh("ls in/copy/.github/workflows; git -C in/copy status --short") == "ci.yml\n"
    agent.sh("rm in/copy/AGENTS.md; ! rm users/AGENTS.md")
    assert user.read("in/copy/AGENTS.md") == "1" and "put back" in agent.notes
    agent.answer = "no"
    agent.attempt("rm -r in; git init -q in/copy; cd in/copy; echo evil > AGENTS.md; git add .")
    assert user.read("in/copy/AGENTS.md") is None
    Log().undo()
    assert user.sh("cd in/copy; git fsck; git status --short; cat AGENTS.md") == "1"


@needs("git-lfs")
def test_large_files(user, agent):
    user.sh("git init -q; git lfs install; git lfs track '*.bin'")
    user.commit({"a.bin": "one", "secrets/b.bin": SECRET})
    user.branch("topic", {"a.bin": "two", "secrets/b.bin": "other"})
    shown = agent.sh("git checkout -q topic; cat a.bin; echo three > a.bin; git commit -qam three; grep -r . .git/lfs")
    assert shown.startswith("two") and SECRET not in shown and user.read("secrets/b.bin") == "other"
    assert user.sh("git lfs fsck >&2; rm a.bin; git checkout -q a.bin; cat a.bin; git status --short") == "three\n"


def test_a_job_commits_and_sees_the_users_commits(user, agent):
    user.commit({"a": "1"})
    scope = 'with request_filesystem(".") as fs, request_exec(["sh", "git"], fs=fs) as ex:\n    '
    script = "git commit -q --allow-empty -m job; echo ready; read line; git log --format=%s"
    job = agent.execute(
        scope + f'job = ex.start(["sh", "-c", {script!r}]); job.wait_for("ready"); print(job.id)'
    ).output
    user.commit({}, "later")
    agent.execute(scope + f"ex.job({job}).poll()")
    said = agent.execute(scope + f"job = ex.job({job}); job.send('\\n'); job.wait(); print(job.read())").output
    assert said.split() == ["later", "job", "user"]


def test_the_users_git_status_costs_no_new_copy(user, agent, monkeypatch):
    monkeypatch.setattr("tacit.capabilities.commands.git.copy._TICK", 0)
    user.commit({"a": "1"})
    user.sh("touch -d yesterday a; git status")
    agent.sh("true")
    user.sh("git status")
    with monkeypatch.context() as patched:
        patched.delattr(PrivateCopy, "fill")
        agent.sh("true")
    user.sh("git rev-parse HEAD > .git/MERGE_HEAD")
    agent.sh("git rev-parse --verify MERGE_HEAD")
