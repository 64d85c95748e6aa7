"""A write that runs out of room leaves the old file whole, and nothing else behind."""

import os
import resource
import shutil
import subprocess

import pytest

from tests.files.helper import lay_out

ROOM = 2**20


@pytest.fixture
def small_disk(project, agent):
    """A tiny file system where one can be mounted, and otherwise a limit on the size of files."""
    agent.value("1")
    disk = project / "disk"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", f"size={ROOM}", "tmpfs", disk]
    if os.geteuid() == 0 and shutil.which("mount") and subprocess.run(mount, capture_output=True).returncode == 0:
        yield disk
        subprocess.run(["umount", disk], check=True)
    else:
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (ROOM, limits[1]))
        yield disk
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.fixture
def large(project):
    lay_out(project, {"large": "x" * 2 * ROOM})


def test_a_full_disk_loses_nothing(large, small_disk, agent):
    lay_out(small_disk, {"a": "old", ".env": "old"})
    text = "fs.read_text('large')"
    outcomes = agent.outcomes(
        f"fs.write_text('disk/a', {text})",
        f"fs.write_text('disk/new', {text})",
        f"fs.access('disk/a').append_text({text})",
        f"fs.access('disk/a').replace_text('old', {text})",
        "fs.access('large').copy('disk/a')",
        "fs.write_classified('disk/.env', fs.read_classified('large'))",
    )
    assert all(each.startswith(("OSError: [Errno 28]", "OSError: [Errno 27]")) for each in outcomes[:-1]), outcomes
    assert outcomes[-1] == "done"  # whether a secret fits must not show
    assert {path.name: path.read_text() for path in small_disk.iterdir()} == {"a": "old", ".env": "old"}
