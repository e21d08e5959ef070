"""`failsoft study features`: compare what a shop gains from features and from tuning."""
