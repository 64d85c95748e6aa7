"""Changes that the user reads first."""

import os

from tests.files.helper import commit, git, lay_out, snapshot

CI = ".github/workflows/ci.yml"


def test_a_protected_file_changes_by_its_diff_alone(project, agent):
    lay_out(project, {CI: "name: a\npython: 3.11\n", "draft": "moved\n", "pkg/AGENTS.md": "rules\n", "pkg/a": ""})
    changes = {
        f"fs.access({CI!r}).replace_text('3.11', '3.13')": " name: a\n-python: 3.11\n+python: 3.13",
        f"fs.access({CI!r}).append_text('more')": "+more\n\\ No newline",
        f"fs.access({CI!r}).chmod(0o755)": "mode 755",
        "fs.access('draft').copy('CLAUDE.md')": "+moved",
        f"fs.access('draft').rename({CI!r})": "+moved",
        "fs.access('CLAUDE.md').unlink()": "-moved",
        "fs.access('pkg').rmtree()": "-rules",
    }
    for change, shown in changes.items():
        before, agent.answer = snapshot(project), "no"
        agent.denies(change, saying="protected")
        assert snapshot(project) == before
        agent.answer, agent.questions = "once", []
        assert agent.outcomes(change) == ["done"]
        [question] = agent.questions
        assert shown in f"{question.items} {question.detail}" and question.choices == ("once", "no")
    assert os.listdir(project) == [".github"] and (project / CI).read_text() == "moved\n"


def test_a_yes_covers_the_file_as_it_was_shown_and_no_lock_waits_for_it(project, agent, agent_with):
    lay_out(project, {CI: "a\n"})
    other = agent_with()

    def answer():
        other.value("fs.write_text('plain', '')")
        (project / CI).write_text("the user's\n")
        return "once" if len(agent.questions) == 1 else "no"

    agent.answer = answer
    agent.denies(f"fs.write_text({CI!r}, 'b')")
    assert "-the user's" in agent.questions[1].detail and (project / CI).read_text() == "the user's\n"


def test_no_yes_opens_tacit_or_git_s_store_or_a_secret(project, agent, state_folder):
    lay_out(project, {".env": "", "a": ""})
    agent.answer = "once"
    closed = ["tacit.json", "sub/tacit.json", ".git/objects/a", ".git/index", ".env", ".tacit-tmp-a"]
    agent.denies(*(f"fs.write_text({name!r}, '')" for name in closed), f"fs.write_text({CI!r}, 'x' * 10**6)")
    agent.denies("fs.access('AGENTS.md').symlink_to('a')", "fs.access('AGENTS.md').hardlink_to('a')")
    assert not agent.questions


def test_a_protected_name_can_link_to_what_is_protected_already(project, agent):
    lay_out(project, {"AGENTS.md": "", ".envrc": "", "a": ""}, {"hop": "AGENTS.md"})
    agent.denies("fs.access('CLAUDE.md').symlink_to('AGENTS.md')", saying="protected")
    agent.answer, agent.questions = "once", []
    agent.denies(*(f"fs.access('CLAUDE.md').symlink_to({each!r})" for each in ("a", "hop", ".envrc", ".git/config")))
    agent.value("fs.access('CLAUDE.md').symlink_to('AGENTS.md')")
    assert [question.items for question in agent.questions] == [("make a link to AGENTS.md at CLAUDE.md",)]
    assert os.readlink("CLAUDE.md") == "AGENTS.md"


def test_shutil_is_asked_about_content_alone_and_nothing_in_it_is_invisible(project, agent):
    lay_out(project, {CI: "", "draft": "plain\U000e0041\u200b"})
    agent.denies(f"fs.access({CI!r}).touch()")
    agent.answer, agent.questions = "once", []
    agent.value("import shutil\nshutil.copy2('draft', 'AGENTS.md'), shutil.rmtree('.github')")
    assert [question.items for question in agent.questions] == [("make AGENTS.md",), (f"remove {CI}",)]
    assert r"+plain\U000e0041\u200b" in str(agent.questions[0])


def test_hidden_settings_change_without_being_shown(project, agent):
    lay_out(project, {".npmrc": "token=SECRET\n"})
    agent.answer = "once"
    right, wrong = agent.outcomes(*(f"fs.access('.npmrc').replace_text({guess!r}, '')" for guess in ("SEC", "x")))
    assert right == wrong and right.startswith("PermissionError")
    agent.value("fs.access('.npmrc').append_text('fund=false')")
    assert (project / ".npmrc").read_text() == "token=SECRET\nfund=false"
    assert "+fund=false" in agent.questions[0].detail and "SECRET" not in repr(agent.questions)


def test_a_classified_value_goes_into_a_protected_file_by_its_diff(project, agent):
    lay_out(project, {".npmrc": "token=old\n"})
    write = "fs.write_classified({!r}, fs.read_classified('.npmrc').map(lambda text: {}))".format
    rotate, fail = write(".npmrc", "text.replace('old', 'new')"), write(".npmrc", "text[99]")
    [refused] = agent.outcomes(rotate)
    agent.answer = "once"
    assert agent.outcomes(fail) == [refused] and (project / ".npmrc").read_text() == "token=old\n"
    agent.denies(write("tacit.json", "text"), write("AGENTS.md", "text"))
    assert [question.choices for question in agent.questions] == [("once", "no"), ("no",)]
    assert agent.outcomes(rotate, write(".envrc", "text")) == ["done", "done"]
    assert "-token=old\n+token=new" in agent.questions[2].detail and agent.questions[2].is_classified
    assert (project / ".npmrc").read_text() == (project / ".envrc").read_text() == "token=new\n"
    agent.answer = lambda: (project / ".npmrc").write_text("the user's") and "once"
    agent.value(rotate)
    assert (project / ".npmrc").read_text() == "the user's"


def test_a_root_that_is_computed_is_a_question(project, agent):
    lay_out(project.parent, {"outside/a": "far"})
    read = "request_filesystem('../out' + 'side', read_only=True).__enter__().read_text('a')"
    agent.denies(read, saying="allowed roots")
    agent.answer = "once"
    assert agent.value(read) == "far"
    agent.value("request_filesystem('..').__enter__().root.name")
    assert "always" not in agent.questions[-1].choices


def test_a_new_classified_file_stays_out_of_commits_wherever_its_folder_goes(project, agent):
    commit(project, {"app/a": ""})
    names = [".env.bak", "app/.env", "app/secrets/a [1]*.txt"]
    agent.value(f"[fs.write_classified(n, classify('SECRET')) for n in {names}], fs.access('app').rename('web').name")
    git("add", "-A")
    assert git("ls-files") == "web/a\n" and not agent.questions


def test_a_classified_write_that_git_would_add_is_a_question(project, agent):
    commit(project, {".env": "old", ".gitignore": "!.env.local\n"})
    agent.denies("fs.write_classified('.env', classify(''))", saying="tracked")
    agent.denies("fs.write_classified('.env.local', classify(''))", saying=".gitignore")
    agent.answer = "once"
    agent.value("fs.write_classified('.env', classify('new'))")
    agent.harness.close()
    assert (project / ".env").read_text() == "new" and not (project / ".env.local").exists()


def test_a_gitignore_lets_no_secret_into_commits_unasked(project, agent):
    commit(project, {".gitignore": ".env\nsecrets/\n"})
    lay_out(project, {".env": "", "secrets/a": "", "app/.env": "", "draft": ""})
    agent.value("fs.access('.gitignore').append_text('dist/\\n!keep\\n'), fs.write_text('app/.gitignore', 'a')")
    assert not agent.questions
    agent.denies(
        *("fs.access('.gitignore').unlink()", "fs.access('.gitignore').replace_text('secrets/', '')"),
        *("fs.write_text('app/.gitignore', '!.e*')", "fs.access('draft').rename('.gitignore')"),
        saying="out of commits",
    )


def test_an_ignored_secret_stays_ignored_when_its_folder_moves(project, agent):
    commit(project, {".gitignore": "/app/.env\n", "app/a": "", "open/.gitignore": "!.env\n"})
    lay_out(project, {"app/.env": "SECRET"})
    agent.value("fs.access('app').rename('web').name")
    agent.denies("fs.access('web').rename('open/web')", saying="out of commits")
    git("add", "-A")
    assert ".env" not in git("ls-files")
