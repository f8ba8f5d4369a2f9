"""What chosen questions reach, beside random ones and true labels."""
