"""Change sets: how they are found, saved, described and applied. File tools, commands and undo all go through here."""
