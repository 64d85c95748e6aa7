"""Fetches and pushes, which go through the broker."""

import base64
import itertools

import pytest

from tests.commands.helper import needs, needs_bubblewrap
from tests.git.helper import EVERY_OBJECT, SECRET, WORKFLOW
from tests.github.conftest import gitea  # noqa: F401
from tests.github.gitea import PASSWORD

pytestmark = needs_bubblewrap
_NUMBERS = itertools.count()


@pytest.fixture
def upstream(user):
    """A bare remote outside the root, and a colleague's clone of it."""
    user.commit({"a": "1\n", ".env": SECRET, WORKFLOW: "1"})
    user.sh("git init -q --bare ../up.git; git remote add origin ../up.git; git push -qu origin main")
    user.sh("git clone -q ../up.git ../theirs")


@pytest.fixture
def hosted(gitea, user):  # noqa: F811
    """The host and the URL of a private repository."""
    name = gitea.add(f"me/pushed-{next(_NUMBERS)}", private=True)
    host = gitea.url.split("/")[2]
    return host, f"http://{host}/{name}.git"


def test_what_is_fetched_is_filtered_and_a_strangers_protected_file_is_a_question(user, agent, upstream):
    user.sh("cd ../theirs; echo 2 > a; git commit -qam two; git tag -am v v1; git push -q --follow-tags")
    assert agent.sh("git pull -q; cat a; git tag") == "2\nv1\n"
    user.sh(f"cd ../theirs; echo {SECRET}2 > .env; echo evil > {WORKFLOW}; git commit -qam three; git push -q")
    assert SECRET not in agent.sh(f"git fetch -q; git log -p origin/main; {EVERY_OBJECT}") and agent.questions == []
    assert "needs the user's yes" in agent.error("git merge -q origin/main") and user.read(WORKFLOW) == "1"
    agent.answer = "once"
    agent.sh("git merge -q origin/main")
    assert user.sh(f"git fsck --strict; git status --short; cat {WORKFLOW}") == "evil\n"
    assert "commit can be fetched" in agent.error(
        f"git fetch origin {user.sh('echo x | git hash-object -w --stdin').strip()}"
    )


def test_each_push_is_a_question_that_says_what_it_does(user, agent, upstream):
    user.sh("git push -q origin main:old")
    assert "needs the user's yes" in agent.error("echo 2 > a; git commit -qam two; git push")
    assert user.sh("git -C ../up.git log --format=%s main") == "user\n"
    agent.answer = "once"
    user.commit({WORKFLOW: "2"}, "three")
    agent.sh("git push -q; git push -q")
    asked = agent.questions[-1]
    assert len(agent.questions) == 2 and "up.git" in asked.title and asked.choices == ("once", "no")
    assert "2 commits" in asked.items[0] and WORKFLOW in asked.items[1] and "+2" in asked.detail
    agent.sh("git commit -q --amend -m amended; ! git push -q; git push -q --force-with-lease origin main :old")
    assert sorted(item.split()[0] for item in agent.questions[-1].items[:2]) == ["DELETE", "FORCE"]
    assert (
        user.sh("git -C ../up.git fsck --no-dangling; git -C ../up.git branch; git status -sb")
        == "* main\n## main...origin/main\n"
    )
    leak = "$(printf '100644 blob %s\\tleak' $(git rev-parse :.env) | git mktree | xargs git commit-tree -m x)"
    assert "must stay masked" in agent.error(f"git push origin {leak}:refs/heads/leak")
    assert "only commits" in agent.error("git push origin $(git rev-parse :.env):refs/tags/leak")


def test_no_other_folder_is_a_remote_and_a_tainted_push_is_refused(user, agent_with, upstream):
    agent = agent_with(privatePaths=["hr"])
    agent.answer = "once"
    agent.sh("git remote add theirs ../theirs")
    assert "no remote that the user has set up" in agent.error("git fetch theirs")
    user.write({"hr/pay": "1"})
    assert "taint" in agent.error("git push origin main:other") and agent.questions == []


def test_no_remote_hears_from_a_command_once_a_secret_is_in_its_sight(user, agent, upstream, monkeypatch):
    def exposed(command):
        raise PermissionError("withheld")

    reached = []
    monkeypatch.setattr("tacit.capabilities.commands.command.Command.check", exposed)
    monkeypatch.setattr("tacit.capabilities.commands.git.transport.Transport.run", lambda *each: reached.append(each))
    assert "withheld" in agent.error("git ls-remote origin") and not reached


def test_gitea_with_the_users_login(user, agent_with, hosted):
    host, url = hosted
    (user.home / ".git-credentials").write_text(f"http://me:{PASSWORD}@{host}\n")
    user.commit({"a": "1\n", ".env": SECRET})
    user.sh(f"git config --global credential.helper store; git remote add origin {url}")
    agent = agent_with(networkPermissions=[host])
    assert "no network" in agent.error("git push origin main")
    agent.answer = "once"
    shown = agent.sh("git push -u origin main 2>&1; git commit -q --allow-empty -m two; git push -q", hosts=[host])
    assert PASSWORD not in shown and [each.title for each in agent.questions] == [f"Push to {url}?"] * 2
    assert SECRET not in agent.sh(f"git clone -q {url} /tmp/c; cd /tmp/c; cat .env; {EVERY_OBJECT}", hosts=[host])
    by_id = f"id=$(git rev-parse :.env); git init -q /tmp/d; git -C /tmp/d fetch {url} $id"
    assert "tacit:" in agent.error(by_id, hosts=[host])
    agent.sh(f"git clone -q --depth 1 {url} copy", hosts=[host])
    assert user.sh("cd copy; git fsck; git log --format=%s; git show HEAD:.env; git status --short") == f"two\n{SECRET}"
    assert agent.sh("cd copy; git fetch -q --unshallow; git log --format=%s", hosts=[host]) == "two\nuser\n"
    agent.answer = "no"
    assert "needs a login" in agent.error(f"git ls-remote {url.replace('pushed', 'other')}", hosts=[host])


def test_the_question_about_a_push_covers_the_login_for_a_commands_own_remote(user, agent_with, hosted):
    host, url = hosted
    used = user.home / "used"
    user.commit({"a": "1"})
    user.sh(f"git config credential.helper '!touch {used}; echo username=me; echo password={PASSWORD}; true'")
    agent = agent_with(networkPermissions=[host])
    agent.error(f"git remote add origin {url}; git push -qu origin main", hosts=[host])
    assert not used.exists()
    agent.answer = "once"
    agent.sh("git push -qu origin main", hosts=[host])
    assert len(agent.questions) == 2 and user.sh("git fetch -q; git status -sb") == "## main...origin/main\n"


@needs("git-lfs")
def test_gitea_with_configured_credentials_and_large_files(user, agent_with, hosted):
    host, url = hosted
    header = "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode()
    user.sh("git init -q; git lfs install; git lfs track '*.bin'")
    user.commit({})
    agent = agent_with(networkPermissions=[host], credentials={host: {"Authorization": header}})
    agent.answer = "once"
    agent.sh(
        f"echo big > a.bin; git add .; git commit -qm big; git remote add origin {url}; git push -q origin main",
        hosts=[host],
    )
    user.sh("rm -r .git/lfs/objects a.bin")
    assert agent.sh("git checkout -q a.bin; cat a.bin", hosts=[host]) == "big\n"
