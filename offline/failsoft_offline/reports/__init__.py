"""What replays and studies leave behind: `report.html` and `results.json`."""
