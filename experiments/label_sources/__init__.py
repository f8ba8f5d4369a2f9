"""The default learner on labels as they really arise: answers, suggestions, rules and more."""
