"""
Export to ONNX
==============

Pilots, folds and the calibrator all go into one graph. Needs the ``onnx`` extra.
"""

import numpy as np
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
