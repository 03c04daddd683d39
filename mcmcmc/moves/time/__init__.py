"""Moves on time trees."""
