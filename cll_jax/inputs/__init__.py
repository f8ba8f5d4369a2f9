"""From a user's rows, pictures and texts to the numbers that a network takes.

A *preprocessor* is fitted to the user's inputs and stored with the model. An *encoder* is a
pretrained model, or TF-IDF, that turns one picture or text into a vector.
"""
