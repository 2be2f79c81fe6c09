"""A cohort is some runs on one problem that differ only in numbers, and so step together.

One read of the data and one matrix product then serve them all. `pricing` times one of them alone,
`sizing` says how many may join it, `stack` holds their state, and `loop` trains them.
"""
