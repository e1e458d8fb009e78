"""From a command's DATA to the readers of the studies that it is to work on."""
