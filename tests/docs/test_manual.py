"""The snippets of the manual run as they stand."""

import re
import runpy

import pytest

from tests.support.paths import ROOT

DOCS = ROOT / "docs"
#: Those of "cuda" run in tests/kernels/cuda, and those of "replicas" in tests/distributed.
#: That of "architecture" quotes the source.
ELSEWHERE = ("architecture", "cuda", "replicas")
PAGES = [page.stem for page in sorted(DOCS.glob("*.md")) if "```python" in page.read_text()]


@pytest.mark.parametrize("page", [page for page in PAGES if page not in ELSEWHERE])
def test_page(page, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, script = (DOCS / f"{page}.md").read_text(), tmp_path / f"{page}_snippets.py"
    # A snippet that is followed at once by an untitled block raises the error in that block.
    snippets = re.findall(r"```python\n(.*?)```\n(```\n\w+Error)?", text, re.DOTALL)
    script.write_text("\n".join(code for code, error in snippets if not error))
    names = runpy.run_path(str(script))
    for code, error in snippets:
        if error:
            with pytest.raises(getattr(names["nt"], error.split()[1])):
                exec(code, names)
    for report in re.findall(r"```text\n(Python loops.*?)```", text, re.DOTALL):
        assert re.findall(r"(?m)^\w.*", report) == re.findall(r"(?m)^\w.*", capsys.readouterr().out)
