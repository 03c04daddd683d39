"""The HTML report. These modules compute its content, and the files in `templates/` lay it out and draw its figures.

Dictionaries for the HTML templates have snake_case keys, and those for the scripts have camelCase keys.
"""
