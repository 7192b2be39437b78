"""A completer that is learned from one patient's simulations, and starts from the elastic fit."""
