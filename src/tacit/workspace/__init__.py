"""What belongs to the project, whichever conversation works on it: labels, locks, kept taint and history."""
