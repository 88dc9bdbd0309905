"""From runs to a table: fresh scores, their statistics, and the table's formats."""
