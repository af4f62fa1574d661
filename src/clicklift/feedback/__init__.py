"""What was served, what was clicked, and the log that joining them gives."""
