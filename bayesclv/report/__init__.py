"""What each command finds, in words, tables and pictures, and the page that shows it."""
