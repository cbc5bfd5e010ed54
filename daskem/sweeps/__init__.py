"""Many variants of one scenario, run side by side into one store."""
