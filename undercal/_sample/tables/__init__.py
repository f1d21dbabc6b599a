"""Sample a table, whether or not it fits in memory.

A first pass counts the rows of each segment and class. A second lets each row through
by a coin of its own, biased to give a few rows too many, and an exact draw in memory
removes the surplus. So the passes need not agree on order or partitions, which query
optimisers change at will.
"""
