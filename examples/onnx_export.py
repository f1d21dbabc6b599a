"""
Export to ONNX
==============

Pilots, folds and the calibrator all go into one graph. Needs the ``examples`` extra.
"""

import numpy as np
from matplotlib import pyplot as plt
from onnxruntime import InferenceSession
from sklearn.datasets import make_classification

from undercal import UndersampledCalibratedClassifier
from undercal.export import to_onnx

X, y = make_classification(20_000, weights=[0.98], random_state=0)
X = X.astype(np.float32)
model = UndersampledCalibratedClassifier(
    sampler="guided", calibration="sigmoid", random_state=0
).fit(X, y)

session = InferenceSession(to_onnx(model, X).SerializeToString())
(proba,) = session.run(["probabilities"], {"X": X})
print(f"Largest difference: {np.abs(proba - model.predict_proba(X)).max():.1e}")

expected = model.predict_proba(X)[:, 1]
figure, ax = plt.subplots(figsize=(6, 4), layout="constrained")
ax.semilogx(expected, proba[:, 1] / expected - 1, ".", markersize=2)
ax.set(
    xlabel="Probability from predict_proba", ylabel="Relative error of the ONNX model"
)
plt.show()
