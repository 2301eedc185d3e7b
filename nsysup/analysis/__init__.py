"""From a trace to one result: kernels, transfers and GPU utilization."""
