"""Train a network, within a budget, on one device or several."""
