"""Exit statuses. 2 is taken by bad options."""

BAD_INPUT = 1
UNTRUSTED = 3
