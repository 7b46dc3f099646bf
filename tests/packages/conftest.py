"""Ends the run with a table of the calls, and the score."""

from collections import defaultdict


def outcome(report):
    if report.passed:
        properties = dict(report.user_properties)
        if "left to Python" not in properties:
            return "right"
        return "right, in Python" if properties["left to Python"] else "right, compiled"
    return "WRONG" if "AssertionError: wrong" in report.longreprtext else "raises"


def pytest_terminal_summary(terminalreporter):
    rows, reasons = defaultdict(dict), defaultdict(str)
    for kind in "passed", "failed", "xfailed":
        for report in terminalreporter.getreports(kind):
            test, _, call = report.head_line.removesuffix("]").partition("[")
            rows[call][test] = outcome(report)
            reasons[call] += dict(report.user_properties).get("left to Python", "").partition("\n")[0]

    terminalreporter.section("eagerly and under jit")
    for call, row in sorted(rows.items()):
        eager, jit = row.get("test_eager", ""), row.get("test_jit", "")
        terminalreporter.line(f"{call:36}{eager:8}{jit:18}{reasons[call]}".rstrip())
    found = [result for row in rows.values() for result in row.values()]
    eager, compiled, in_python = map(found.count, ["right", "right, compiled", "right, in Python"])
    terminalreporter.line(
        f"\nOf {len(rows)} calls, {eager} are right eagerly and {compiled + in_python} under jit, {compiled} compiled."
    )
