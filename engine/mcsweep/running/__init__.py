"""Doing a study: binding it to kernels, and spreading its parts over threads, processes or a cluster."""
