"""The compiled episode loop that the MuJoCo and classic-control engines share."""
