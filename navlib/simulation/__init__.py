"""Meshing, elasticity, loads and sensors."""
