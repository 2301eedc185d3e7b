"""`nsys profile`, checked before and after, here or over ssh."""
