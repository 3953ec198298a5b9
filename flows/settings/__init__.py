"""Each job's settings, defined once for its command, its spec file and its flow.

These modules import nothing heavy, because `--help` loads them.
"""
