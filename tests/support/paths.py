"""Where things are in the checkout, however deep a test lies."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
SCRIPTS = Path(__file__).with_name("scripts")
