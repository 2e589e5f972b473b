"""What is shown to others: plots of parameters, the report, and tables for papers."""
