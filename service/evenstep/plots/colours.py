"""The colours of a picture, which stay apart for readers who are colour-blind."""

GRID = "#0072b2"
READING = "#555555"
FILLED = "#e69f00"
ANOMALY = "#d01c1c"
MODEL = "#009e73"
