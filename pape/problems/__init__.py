"""Binary, multiclass and regression: how labels and outputs are read, and which metrics apply."""
