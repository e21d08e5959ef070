"""What the benchmark commands share: workloads, servers, load and reports."""
