"""How often the report's interval holds the true accuracy, for every source of labels."""
