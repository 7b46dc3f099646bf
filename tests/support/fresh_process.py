"""Runs code in a new interpreter."""

import os
import subprocess
import sys
import textwrap


def run_python(code, **environment):
    """What the code prints. It must exit with status 0, and say nothing on stderr."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=os.environ | {name: str(value) for name, value in environment.items()},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()
