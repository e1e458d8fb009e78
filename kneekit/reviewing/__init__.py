"""A person's review of labels: the queue of doubtful cells, its page, and the corrections that come back."""
