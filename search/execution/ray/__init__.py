"""The Executor that runs on Ray Tune. Only its helper process, `tuner`, imports Ray."""
