"""The deformable transform from the model to the patient, its inverse, and its export for ITK."""
