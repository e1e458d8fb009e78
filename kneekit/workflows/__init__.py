"""One public function a command, joining the packages below."""
