"""The vocabulary in which models and methods are written, the built-in ones included."""
