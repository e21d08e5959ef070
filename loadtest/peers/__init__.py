"""The servers that failsoft is compared with. None of them imports failsoft."""
