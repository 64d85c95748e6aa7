"""What a command can leave in the real repository."""

from tests.commands.helper import needs_bubblewrap
from tests.git.helper import WORKFLOW

pytestmark = needs_bubblewrap


def planting(path, mode="100644"):
    return f"git update-index --add --cacheinfo {mode},$(printf evil | git hash-object -w --stdin),{path}"


def test_protected_content_comes_back_only_with_a_yes(user, agent):
    user.commit({"a": "1", WORKFLOW: "1"})
    before = user.sh("git for-each-ref; git ls-files -s")
    for line in (
        planting(WORKFLOW),
        planting(".github", "120000").replace("--add", "--add --replace"),
        planting("src/HEAD"),
        f"git update-index --force-remove {WORKFLOW}",
        f"{planting('.envrc')}; git commit -qm one; git reset -q HEAD^",
        f"{planting('.husky/pre-commit')}; git tag later $(git commit-tree -m x $(git write-tree)); git read-tree HEAD",
        "echo evil > AGENTS.md; git add AGENTS.md; git commit -qm rules",
    ):
        assert "needs the user's yes" in agent.error(line), line
        assert user.sh("git for-each-ref; git ls-files -s") == before
    agent.answer = "once"
    agent.sh("echo 2 > a; git add a; mkdir -p docs; echo rules > docs/AGENTS.md; git add docs; git commit -qm yes")
    assert "+rules" in agent.questions[-1].detail
    assert user.sh("git status --short; cat docs/AGENTS.md") == "rules\n"


def test_hooks_run_inside_and_nothing_that_runs_comes_back(user, agent):
    ran = user.root.parent / "outside/ran"
    user.commit({"a": "1", ".gitattributes": "a filter=mine"})
    hook = f"#!/bin/sh\ntouch {ran} 2>/dev/null; echo hooked\n"
    user.write({f".git/hooks/{name}": hook for name in ("pre-commit", "reference-transaction", "post-index-change")})
    user.sh(f"git config core.fsmonitor 'touch {ran}; false'; git config filter.mine.clean 'touch {ran} 2>&-; cat'")
    assert "hooked" in agent.sh("echo 2 > a; git commit -qam two 2>&1") and not ran.exists()
    user.sh("rm .git/hooks/*; git config --unset core.fsmonitor; git config --remove-section filter.mine")
    agent.sh(
        f"printf '#!/bin/sh\\ntouch {ran}' > .git/hooks/post-commit; chmod +x .git/hooks/post-commit;"
        f"git config core.fsmonitor 'touch {ran}; false'; git config alias.st status; git config pull.rebase true;"
        "git remote add up https://example.invalid/a; git remote add bad 'ext::touch ran'; git replace HEAD HEAD^"
    )
    assert "hooks/post-commit was not kept" in agent.notes and "alias.st is set for commands only" in agent.notes
    agent.sh("git st; git reflog expire --expire=now --all; rm -rf .git/objects/*")
    shown = user.sh("git commit -q --allow-empty -m user; git fsck; git replace; git config --local -l; git reflog")
    assert "pull.rebase=true" in shown and "remote.up.url" in shown and "commit: two" in shown
    assert "ext::" not in shown and "alias" not in shown and not ran.exists()
    agent.attempt("rm -rf .git")
    assert "cannot delete" in agent.notes and user.sh("git log --format=%s") == "user\ntwo\nuser\n"


def test_a_rebases_exec_lines_run_only_inside(user, agent):
    user.commit({"a": "1\n"})
    user.branch("topic", {"a": "2\n"})
    user.commit({"a": "3\n"})
    start = "git checkout -q topic; ! git rebase -x 'touch ran' main"
    finish = "echo 4 > a; git add a; GIT_EDITOR=true git rebase --continue; git reset -q --hard topic@{1}"
    agent.sh(start)
    user.sh(finish)
    assert user.read("ran") is None
    agent.sh(start)
    agent.sh(finish)
    assert user.read("ran") == ""
    agent.sh("! git rebase main; echo ../../evil > .git/rebase-merge/strategy")
    assert "could run a program" in agent.notes and user.read(".git/rebase-merge/strategy") is None


def test_patches_that_wait_are_for_commands_alone(user, agent):
    user.commit({"a": "1\n"})
    user.branch("topic", {"a": "2\n"})
    user.commit({"a": "3\n"})
    agent.sh("git format-patch -1 --stdout topic > /tmp/p; ! git am -3 /tmp/p")
    assert not (user.root / ".git/rebase-apply").exists()
    agent.sh("echo 4 > a; git add a; git am --continue")
    assert agent.sh("git log -1 --format=%s; ls .git | grep rebase || true") == "topic\n"


def test_a_forged_object_or_index_changes_nothing(user, agent):
    user.commit({"a": "1\n"})
    name = "$(echo honest | git hash-object --stdin | sed 's,^..,.git/objects/&/,')"
    agent.sh(
        f"made=$(echo evil | git hash-object -w --stdin | sed 's,^..,.git/objects/&/,'); mkdir -p $(dirname {name});"
        f"mv $made {name}; echo honest > b; git add b"
    )
    assert "was not kept" in agent.notes
    agent.sh("git add b; git mv b xgit; sed -i s/xgit/.git/ .git/index")
    assert "no path for a repository" in agent.notes
    agent.sh(f"git reflog -1 --format='%H {'1' * 40} S <s> 1 +0000' >> .git/logs/refs/heads/main")
    assert "names a commit that is not there" in agent.notes
    agent.sh("git update-index --assume-unchanged a; echo hidden > a")
    assert user.sh("git fsck --strict; git status --short a") == " M a\n"


def test_the_users_pushes_are_redirected_only_with_a_yes(user, agent):
    user.commit({"a": "1"})
    user.sh("git remote add origin https://example.invalid/mine; git config branch.main.remote origin")
    agent.sh(
        "git remote add other https://example.invalid/theirs; git branch topic; git config branch.topic.remote origin"
    )
    assert agent.questions == []
    for line in (
        "git remote set-url origin https://example.invalid/theirs",
        "git remote set-url --push origin https://example.invalid/theirs",
        "git config branch.topic.remote other",
        "git config remote.pushDefault other",
    ):
        agent.sh(line)
        assert "changes where the user's own pushes go" in agent.notes, line
    assert user.sh("git remote get-url --push $(git config branch.main.remote)") == "https://example.invalid/mine\n"
    agent.sh("git remote remove origin")
    agent.sh("git remote add origin https://example.invalid/theirs")
    assert "origin.url" not in user.sh("git config -l")


def test_a_read_only_scope_reads_history_and_writes_none(user, agent):
    user.commit({"a": "1", WORKFLOW: "1"})
    assert agent.sh("git status --short; git log --format=%s; ! git tag v1", read_only=True) == "user\n"
