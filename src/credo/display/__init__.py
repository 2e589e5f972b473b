"""Text, plots and pages. These take arrays, tables and records, and know no model."""
