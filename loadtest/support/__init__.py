"""What the load test, the benchmarks and the tests share: a service to start, workloads, clients and timers."""
