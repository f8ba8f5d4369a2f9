"""From rows, pictures and texts to the numbers that a network takes."""
