"""Runs CPython's own tests of pathlib, shutil and glob inside a `request_filesystem` block, and lists what differs.

It needs a Python that has its `test` package. The checker is off, since the tests reflect.
"""

import os
import sys
import tempfile

from tacit import Config, Harness

SUITES = ("test_glob", "test_pathlib", "test_shutil")
RUN = """
import importlib, os, tempfile, unittest
from tacit.guest.disk import places
places.asker = lambda: "__main__"  # the tests stand for agent code, and not for a package
with request_filesystem("."):
    tempfile.tempdir = os.getcwd()
    result = unittest.TestResult()
    unittest.defaultTestLoader.loadTestsFromModule(importlib.import_module("test.{suite}")).run(result)
failed = {{test.id().split(" ")[0]: text for test, text in result.errors + result.failures}}
print("{suite}:", result.testsRun, "run,", len(result.skipped), "skipped,", len(failed), "differ")
for name, text in failed.items():
    print(" ", name.removeprefix("test.{suite}."), "-", text.strip().splitlines()[-1][:150])
"""


def main():
    for suite in sys.argv[1:] or SUITES:
        with tempfile.TemporaryDirectory() as project, tempfile.TemporaryDirectory() as state:
            os.chdir(project)
            os.environ["XDG_STATE_HOME"] = state
            with Harness(Config.from_dict({"safeMode": False, "executionTimeoutMs": 300_000})) as harness:
                result = harness.execute(RUN.format(suite=suite))
            print(result.output + (result.error or ""))


if __name__ == "__main__":
    main()
