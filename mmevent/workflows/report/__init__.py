"""One HTML page on saved detections: what is measured, how it is drawn, and the page."""
