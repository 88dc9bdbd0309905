"""The walking task: any legged robot follows a commanded speed."""
