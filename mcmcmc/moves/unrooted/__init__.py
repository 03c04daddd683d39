"""Moves on unrooted trees."""
