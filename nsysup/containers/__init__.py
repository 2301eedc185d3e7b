"""From an image to the mounts that replace its nsys, in one runtime's syntax."""
