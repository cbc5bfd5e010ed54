"""Fields of a return stroke from theory."""
