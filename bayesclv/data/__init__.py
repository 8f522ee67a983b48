"""Files and logs to tables, and their checks. Nothing here imports PyMC."""
