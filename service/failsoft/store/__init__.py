"""Reading rows from the online store, under a deadline and a circuit breaker."""
