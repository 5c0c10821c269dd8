"""What a run writes: tables, maps, pictures and the report."""
