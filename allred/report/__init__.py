"""Result files and the HTML page."""
