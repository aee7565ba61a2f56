"""The report's colours, for charts that choose their own."""

BLUE, ORANGE, GREY, PALE, INK = "#0b5cad", "#d55e00", "#8a939c", "#c9d8ea", "#1c2530"
SHADES = ["#f4f7fb", BLUE]
"""A heat map's lowest and highest."""
