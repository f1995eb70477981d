"""From files, frames, folders and databases to typed columns."""
