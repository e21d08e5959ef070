"""The core: a batch of ids in, scores out. A single request is a batch of one."""
