"""Set `sampling_loss_` beside the measured loss, on clusters with sharp boundaries.

python benchmarks/estimate.py [--seeds 3]
"""

import argparse
import warnings
from itertools import product

import pandas as pd
from common import show
from lightgbm import LGBMClassifier
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from tasks import HEADLINE, Task, loss, null_loss, skill
from threadpoolctl import threadpool_limits

from undercal import CalibrationWarning, UndersampledCalibratedClassifier

SHAPES = [
    {"n_informative": 8, "weights": [0.995], "flip_y": 0.002},
    {"n_informative": 10, "weights": [0.99], "flip_y": 0, "class_sep": 0.7},
    {"n_informative": 8, "weights": [0.985, 0.01], "flip_y": 0, "n_classes": 3},
]
BASES = {
    "logistic": LogisticRegression(),
    "HistGradientBoosting": HistGradientBoostingClassifier(
        max_leaf_nodes=15, l2_regularization=10, random_state=0
    ),
    "LightGBM": LGBMClassifier(num_leaves=15, reg_lambda=10, n_jobs=1, verbose=-1),
}
SETTINGS = {"guided, in fit": HEADLINE, "uniform, formula": {"tolerance": 0.02}}


def runs(seeds):
    for shape, seed in product(SHAPES, range(seeds)):
        X, y = make_classification(200_000, random_state=seed, **shape)
        train, test = Task("", pd.DataFrame(X).add_prefix("x"), y).split(seed)
        for name, base in BASES.items():
            scale = loss(base.fit(train.X, train.y), test), null_loss(train, test)
            for setting, options in SETTINGS.items():
                model = UndersampledCalibratedClassifier(base, random_state=seed)
                model.set_params(**options).fit(train.X, train.y)
                lost = 1 - skill(loss(model, test), *scale)
                yield name, setting, model.sampling_loss_, lost


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    warnings.simplefilter("ignore", CalibrationWarning)
    with threadpool_limits(1):
        columns = ["base", "settings", "estimate", "loss"]
        table = pd.DataFrame(runs(parser.parse_args().seeds), columns=columns)
    groups = table.groupby(columns[:2], sort=False)
    show("Tolerance 0.02", groups.mean().assign(worst=groups["loss"].max()))
