"""Running a user's program as a task: its folder, its processes, and what it reports."""
