"""The organ, the pose search, the elastic fit, trust and tracking."""
