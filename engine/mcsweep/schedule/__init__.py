"""Deciding which replicates to compute, checking that it is safe to, and sharing them out."""
