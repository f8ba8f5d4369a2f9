"""What `auto` learns from the inputs alone, before it sees any label."""
