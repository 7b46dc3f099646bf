"""The passes that change loops. `restructuring.py` runs before differentiation, and `threading.py` after it."""

import os


def are_enabled() -> bool:
    """Without them, each loop runs on one thread, and adds in the order in which it is written."""
    return os.environ.get("NUMTAPE_LOOP_PASSES") != "0"
