"""One public function for each command that reads or writes files."""
