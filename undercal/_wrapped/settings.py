"""What each setting of the tree libraries means on a sample.

By the libraries' documentation and source, all others mean the same on any number of
rows. A test lists those, and names any setting of an installed version that is new.

Penalties and limits in units of the loss or its curvature, such as `reg_lambda` and
`min_child_weight`, are the same on a sample. Nearly all of both comes from the events,
and a sample keeps them all.
"""

from typing import NamedTuple


class Settings(NamedTuple):
    """A library's settings by kind, each as names with spaces between them."""

    scaled: str = ""  # they count rows, and so are scaled down with the sample
    # Their defaults follow the number of rows or rounds, so they are set to what a fit
    # on all rows would choose.
    pinned: str = ""
    # No value of them does on a sample what the user's does on all rows. They are
    # off by default, and a model with one of them is trained on all rows.
    need_all_rows: str = ""
    rebalancing: str = ""  # they move the class balance; see the module of that name


# These are the main names. `cat_smooth` also counts rows, but is added to weights too;
# see `Adapter.in_sample_units`.
LIGHTGBM = Settings(
    scaled="min_data_in_leaf min_data_per_group min_data_in_bin path_smooth cat_smooth",
    # Each is a cost for every row of a leaf, and is compared with a gain in the loss.
    need_all_rows="cegb_penalty_split cegb_penalty_feature_lazy",
    rebalancing="""class_weight is_unbalance scale_pos_weight pos_bagging_fraction
        neg_bagging_fraction""",
)

# The linear booster multiplies its penalties by the rows, so with them it needs all.
XGBOOST = Settings(
    rebalancing="scale_pos_weight",
)

CATBOOST = Settings(
    scaled="min_data_in_leaf min_child_samples",
    pinned="learning_rate eta leaf_estimation_iterations max_ctr_complexity",
    # The first sets its noise by the number of rows. The others are subtracted from a
    # split's score, which is larger where events are less rare.
    need_all_rows="""posterior_sampling first_feature_use_penalties
        per_object_feature_penalties""",
    rebalancing="auto_class_weights class_weights scale_pos_weight",
)

# Trees, forests and both boosters. A float in a scaled setting is a share of the rows,
# and stays as it is.
SCIKIT_LEARN = Settings(
    scaled="min_samples_leaf min_samples_split max_samples validation_fraction",
    pinned="early_stopping",
    # The first two are in units of impurity, which is tiny where events are rare.
    need_all_rows="ccp_alpha min_impurity_decrease min_weight_fraction_leaf",
    rebalancing="class_weight",
)
