"""Tables in CSV files, workbooks and notes: reading their cells, and querying them with SQL."""
