"""The data folder. docs/data-folder.md describes its format."""
