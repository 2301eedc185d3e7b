"""From a SPEC to a release: what NVIDIA publishes, where, and which machine it suits."""
