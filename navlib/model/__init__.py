"""The pre-operative model, prepared: its surface samples, its modes of deformation and its file."""
