"""A file or a dict in; checked cells and methods, with stable identities, out."""
