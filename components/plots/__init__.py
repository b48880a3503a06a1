"""Plotly figures of results, as plain data. Python, the page and HTML exports draw the same."""
