"""What networks learn from: shapes, their partial point clouds, and the examples made of those."""
