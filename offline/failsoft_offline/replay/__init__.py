"""`failsoft replay`: measure what each kind of failure costs a model, and recommend a policy."""
