"""Makes a program smaller for as long as it keeps its fault."""

import textwrap
from dataclasses import replace


def shrunk(program, has_fault):
    while smaller := next((x for x in _smaller(program) if _is_python(x) and has_fault(x)), None):
        program = smaller
    return program


def _smaller(program):
    calls = program.calls
    for number in reversed(range(len(calls) if len(calls) > 1 else 0)):
        yield replace(program, calls=calls[:number] + calls[number + 1 :])
    for name, lines in program.bodies.items():
        for shorter in _shorter(lines):
            yield replace(program, bodies=program.bodies | {name: shorter})
    for number, call in enumerate(calls):
        for at in range(len(call.changes)):
            fewer = call._replace(changes=call.changes[:at] + call.changes[at + 1 :])
            yield replace(program, calls=[*calls[:number], fewer, *calls[number + 1 :]])


def _shorter(lines):
    """Without a statement or a clause, with a statement's first block in its place, or with a plainer result."""
    for start in range(len(lines) - 1):
        if lines[start].strip() == "laps += 1":  # without it a `while` never ends
            continue
        block_end = end = _end_of_block(lines, start)
        while lines[end].startswith(tuple(_margin(lines[start]) + word for word in ("el", "except", "finally"))):
            end = _end_of_block(lines, end)
        yield lines[:start] + lines[end:]
        if block_end > start + 1:
            block = textwrap.dedent("\n".join(lines[start + 1 : block_end]))
            yield lines[:start] + textwrap.indent(block, _margin(lines[start])).splitlines() + lines[end:]
    if lines[-1] != "return x[0]":
        yield [*lines[:-1], "return x[0]"]


def _margin(line):
    return line[: len(line) - len(line.lstrip())]


def _end_of_block(lines, start):
    return next(end for end in range(start + 1, len(lines)) if _margin(lines[end]) <= _margin(lines[start]))


def _is_python(program):
    try:
        compile(program.source, "<shrunk>", "exec")
    except SyntaxError:
        return False
    return True
