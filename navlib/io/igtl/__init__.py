"""OpenIGTLink: its messages, and the connections that carry them. Coordinates pass through unchanged."""
