"""What a Feast repo offers to `/get-online-features`, and what a request selects of it."""
