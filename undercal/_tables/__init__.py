"""Sample a table, whether or not it fits in memory.

A first pass counts the rows of each segment and class. A second keeps each row at
random, with a chance that gives a few rows too many. An exact draw in memory then
removes the surplus. So the two passes need not see the same order or partitions, which
query optimisers change at will.
"""
