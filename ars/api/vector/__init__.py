"""`make_vec`, and the two vector environments that it chooses between."""
