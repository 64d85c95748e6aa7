import subprocess
import sys
from pathlib import Path

from tacit.cli import main
from tacit.clients.project import parse

PROGRAM = str(Path(sys.executable).with_name("tacit"))


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())


def tree():
    return {str(path): path.read_bytes() if path.is_file() else None for path in Path().rglob("*")}


def settings_in(name):
    return parse(name, Path(name).read_bytes().decode()).get(())


def set_up(client, *flags):
    assert main(["setup", client, "--yes", *flags]) == 0


def git(*words):
    subprocess.run(["git", "-c", "user.name=T", "-c", "user.email=t@example.invalid", *words], check=True)
