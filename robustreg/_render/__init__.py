"""Formulas and cards: how objects show themselves as text, HTML and LaTeX."""
