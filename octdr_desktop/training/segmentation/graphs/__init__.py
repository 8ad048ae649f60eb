"""Quantise an exported network, and convert it to one graph for CPUs and one for GPUs."""
