"""The servers that failsoft is measured beside. None of them imports failsoft."""
