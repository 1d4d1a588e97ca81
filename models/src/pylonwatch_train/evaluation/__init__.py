"""Measurements made through the pylonwatch binary."""
