"""From facts, logs and reports to findings, with their fixes as data."""
