"""Pseudonymous output: the bundle of `octdr share`, and the rules that `octdr analyze --key` shares with it.

Output is built from an allowlist. No text from an export or a user is copied, so none needs to be redacted.
"""
