"""One episode as a self-contained web page."""
