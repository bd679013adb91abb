"""The frames of pandas, polars and Arrow: as SQL sees them, and rebuilt after a change."""
