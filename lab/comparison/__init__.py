"""Whether one label table is better than another, and what it would take to tell."""
