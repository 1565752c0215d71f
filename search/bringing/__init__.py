"""Reading runs that other tools have made: tables, folders of runs, and MLflow's experiments."""
