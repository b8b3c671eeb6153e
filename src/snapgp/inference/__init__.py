"""Finding hyperparameters: the amortized fit, and the classical methods it is checked against."""
