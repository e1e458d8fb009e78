"""What speed is measured against: the recipe written plainly, and the floor of reading and writing alone."""
