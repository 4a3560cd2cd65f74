"""Speed and memory, each job beside its peer in the same run."""
