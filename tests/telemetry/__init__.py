"""Profiles, traces and ckpt-exporter."""
