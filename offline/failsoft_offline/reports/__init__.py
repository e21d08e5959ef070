"""The output of replays and studies: `report.html` and `results.json`."""
