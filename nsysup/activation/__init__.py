"""Which installation is active and why, and the shell code that makes it so."""
