"""`failsoft study`: the pipeline study, and what it shares with the shop's feature study."""
