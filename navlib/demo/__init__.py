"""The demos, and the weights that ship for them."""

from pathlib import Path

WEIGHTS = Path(__file__).with_name("weights")
