"""``predict --update``: bringing a table of predictions up to date, and scoring each study once."""
