"""What users call: the scikit-learn estimator, its model files, and `infer`."""
