"""Biomechanical simulation: finite elements, loads, surgical scenarios and sensors."""
