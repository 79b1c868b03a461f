"""Saving jobs, killing them, and continuing them."""
