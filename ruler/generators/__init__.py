"""One module for each kind of task. A generator holds the task's knobs and drafts its text at any size."""
