"""The tables, figures and files of an analysis of change over time."""
