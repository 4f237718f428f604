"""The worker process, its supervisor, and the jobs that it runs."""
