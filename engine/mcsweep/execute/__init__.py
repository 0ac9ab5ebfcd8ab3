"""Replicates of a program into rows, in this process."""
