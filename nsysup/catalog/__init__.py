"""The releases that NVIDIA has published: the shipped list, and what indexes add to it."""
