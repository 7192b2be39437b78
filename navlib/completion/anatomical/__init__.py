"""What every liver's anatomy says before an operation: how it will deform, and where it will be seen from."""
