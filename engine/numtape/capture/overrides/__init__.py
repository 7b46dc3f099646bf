"""What captured code calls in place of a library's function. Importing this defines their entries."""

from numtape.capture.overrides import applying, arrays, builtins, math, wrappers
