"""What a plugin implements and receives, the hooks by which it registers, and how it is loaded and called."""
