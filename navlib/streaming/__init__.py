"""Tracking as a service: frames come in over OpenIGTLink, and results go back."""
