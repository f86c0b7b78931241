"""Back ends, dispatch, comparison and export. Nothing here knows a method by name."""
