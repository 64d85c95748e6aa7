"""What a command can learn from a repository."""

from tests.commands.helper import needs_bubblewrap
from tests.git.helper import EVERY_OBJECT, SECRET

pytestmark = needs_bubblewrap


def test_no_version_of_a_secret_is_in_reach(user, agent):
    user.commit({"a": "visible\n", ".env": f"{SECRET}-1", "notes.txt": f"{SECRET}-renamed"})
    user.commit({".mcp.json": f'{{"mcpServers": "{SECRET}-token"}}'})
    user.sh(f"git rm -q .mcp.json; echo {SECRET}-staged > x; git add x; git rm -qf x; git commit -qm gone")
    user.sh(f"echo {SECRET}-stashed > .env; git stash -q; git gc -q")
    assert "+visible" in agent.sh("git log -p --all")
    user.sh("mkdir secrets; git mv notes.txt secrets; git commit -qm move")
    user.sh(f"echo {SECRET}-tree > .env; git add .env; git update-ref refs/checkpoint $(git write-tree)")
    shown = agent.sh(f"git show HEAD:.env; git log -p --all; git blame a; git status; {EVERY_OBJECT}")
    assert SECRET not in shown and shown.startswith("[masked by tacit")
    assert agent.sh("git ls-files --debug .env | grep size").split()[1] == "0"


def test_a_secret_that_equals_a_plain_file_does_not_hide_it(user, agent):
    user.commit({".env": "KEY=sample\n", ".env.example": "KEY=sample\n"})
    assert agent.sh("rm .env.example; git checkout -q .env.example; cat .env.example") == "KEY=sample\n"


def test_a_masked_blob_cannot_be_given_a_plain_name(user, agent):
    user.commit({".env": SECRET, "secrets/key": SECRET + "2"})
    loose = user.sh(f"echo {SECRET}3 | git hash-object -w --stdin").strip()
    before = user.sh("git for-each-ref; git ls-files -s")
    for line in (
        "git update-index --add --cacheinfo 100644,$(git rev-parse :.env),leak",
        "git branch leak $(git commit-tree -m leak HEAD:secrets)",
        "git rev-parse :.env > .git/refs/tags/leak",
        "git rev-parse HEAD:secrets > .git/refs/tags/leak",
        f"echo {loose} > .git/refs/tags/leak",
        f"git update-index --add --info-only --cacheinfo 100644,{loose},leak",
    ):
        agent.sh(line)
        assert "was not kept" in agent.notes and user.sh("git for-each-ref; git ls-files -s") == before, line
    agent.sh(f"echo {loose} > .git/ORIG_HEAD; ln -s {user.root}/.git/objects/{loose[:2]} .git/objects/{loose[:2]}")
    assert SECRET not in agent.sh(EVERY_OBJECT)


def test_harmless_settings_are_there_and_tokens_are_not(user, agent):
    user.commit({"a": "1"})
    (user.home / "ignored").write_text("*.log\n")
    user.sh(
        f"git remote add origin https://{SECRET}@git.example.invalid/a.git; git config github.token {SECRET};"
        f"git config http.extraHeader 'Authorization: {SECRET}'; git config --global credential.helper {SECRET};"
        f"git config --global url.https://{SECRET}@x.invalid/.insteadOf x:; git config --global alias.co checkout;"
        f"git config --global core.excludesFile '~/ignored'; git config user.name Local;"
        f"git update-ref -m 'pull https://sam:{SECRET}@x.invalid' refs/heads/pulled HEAD"
    )
    shown = agent.sh("git remote -v; git config -l; grep -r . .git /run/tacit/git/user; env")
    assert SECRET not in shown and "origin\thttps://git.example.invalid/a.git (fetch)" in shown
    assert agent.sh("touch x.log; git co -q pulled; git status --short; git config user.name") == "Local\n"
    agent.sh("git remote rename origin upstream")
    assert SECRET in user.sh("git remote get-url upstream")


def test_private_history_taints_a_scope_that_names_git_and_is_hidden_from_others(user, agent_with):
    user.commit({"hr/pay.txt": SECRET, "a": "1"})
    user.sh("git rm -qr hr; git commit -qm gone")
    agent = agent_with(privatePaths=["hr"], networkPermissions=["127.0.0.1:1"])
    post = 'with request_network(["127.0.0.1:1"]) as net: net.get("http://127.0.0.1:1")'
    assert agent.sh("ls -A .git", programs=["sh"]) == "" and "taint" not in agent.execute(post).error
    assert SECRET in agent.sh("git log -p") and "taint" in agent.execute(post).error


def test_a_commit_made_under_taint_is_private(user, agent_with):
    user.commit({"a": "1"})
    (user.root.parent / "outside/pay.txt").write_text(SECRET)
    first = agent_with(allowedRoots=[".", "../outside"], privatePaths=["pay.txt"])
    first.execute('with request_filesystem("../outside") as fs: fs.read_text("pay.txt")')
    first.sh(f"git commit -q --allow-empty -m {SECRET}")
    second = agent_with(networkPermissions=["127.0.0.1:1"])
    assert SECRET in second.sh("git log")
    assert (
        "taint" in second.execute('with request_network(["127.0.0.1:1"]) as net: net.get("http://127.0.0.1:1")').error
    )


def test_a_bare_repository_in_the_root_is_filtered_and_takes_a_push(user, agent):
    user.commit({"a": "1", ".env": SECRET, ".gitignore": "bare.git"})
    user.sh("git clone -q --bare . bare.git")
    shown = agent.sh(f"git commit -q --allow-empty -m two; git push -q ./bare.git main; cd bare.git; {EVERY_OBJECT}")
    assert SECRET not in shown and user.sh("cd bare.git; git fsck; git log --format=%s") == "two\nuser\n"


def test_a_made_up_marker_opens_no_other_repository(user, agent):
    user.sh(f"git init -q ../other; git -C ../other commit -q --allow-empty -m {SECRET}")
    agent.sh(f"mkdir one; echo gitdir: {user.root.parent}/other/.git > one/.git")
    assert user.read("one/.git") is None
    user.write({"two/.git": f"gitdir: {user.root.parent}/other/.git"})
    assert "fatal" in agent.error("git -C two log")
