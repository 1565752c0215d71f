"""The folder that goes on a run's PYTHONPATH. It holds nothing but `sitecustomize`."""
