"""The worker process: it queues the front ends' jobs, merges them into batches and runs those."""
