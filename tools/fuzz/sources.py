"""Compiles generated text so that capture and tracebacks find its source."""

import linecache


def compiled(source, file):
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    return compile(source, file, "exec")
