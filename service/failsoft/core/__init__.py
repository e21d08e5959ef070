"""The schema, typed columns, ids, outcomes, policies and fills. No I/O."""
