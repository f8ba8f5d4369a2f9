"""What was said about each row, and reading it from the forms in which people have it."""
