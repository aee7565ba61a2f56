"""The report's colours, for charts that choose their own."""

BLUE = "#0b5cad"
ORANGE = "#d55e00"
GREY = "#8a939c"
PALE = "#c9d8ea"
INK = "#1c2530"
SHADES = ["#f4f7fb", BLUE]
"""A heat map's lowest and highest."""
