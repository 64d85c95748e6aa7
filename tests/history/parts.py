"""The history's parts with no harness around them: the test plays the file operations and the commands itself."""

import os
import stat
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tacit import Config
from tacit.broker.conversation import Conversation
from tacit.workspace.history import History, Log, Recording


def tree(root):
    """All that an undo must give back."""
    found = {}
    for folder, folders, files in os.walk(root):
        for path in (Path(folder, name) for name in folders + files):
            mode = path.lstat().st_mode
            if stat.S_ISLNK(mode):
                found[str(path.relative_to(root))] = os.readlink(path)
            else:
                attributes = {name: os.getxattr(path, name) for name in os.listxattr(path)}
                found[str(path.relative_to(root))] = (mode, attributes, stat.S_ISREG(mode) and path.read_bytes())
    return found


def sh(line):
    env = os.environ | {f"GIT_{who}_{what}": "sam" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    return subprocess.run(["sh", "-ec", line], env=env, check=True, stdout=subprocess.PIPE, text=True).stdout


def entries(**options):
    with Log() as log:
        return log.entries(**options)


def undo(number=None, force=False):
    with Log() as log:
        return log.undo(number, force=force)


def diff(number=None, classified=False):
    with Log() as log:
        return "".join(line + "\n" for line in log.diff(log.entry(number), classified=classified))


class Agent:
    def __init__(self, **config):
        self.root = os.getcwd()
        self.conversation = Conversation(Config.from_dict(config))
        self.history = self.conversation.shared(History)

    @contextmanager
    def snippet(self):
        recording = Recording(self.conversation)
        try:
            yield recording
        finally:
            recording.ended()
            recording.close()

    def write(self, name, content):
        with self.snippet() as recording, recording.changing(f"{self.root}/{name}"):
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(content)

    @contextmanager
    def snapshot(self, **options):
        snapshot = self.history.snapshot(self.root, **options)
        try:
            yield snapshot
        finally:
            snapshot.close()

    def run(self, line, **options):
        with self.snapshot(title=line, **options) as snapshot:
            sh(line)
            return snapshot.record()
