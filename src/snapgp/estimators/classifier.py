"""`GPClassifier`."""

from sklearn.base import BaseEstimator, ClassifierMixin

from snapgp.estimators.classification import Classification


class GPClassifier(ClassifierMixin, Classification, BaseEstimator):
    """Gaussian process classification, averaged over the posterior of its hyperparameters.

    Labels may be of any type. The other parameters and attributes are those of `GPRegressor`.

    Parameters
    ----------
    likelihood : "auto", "probit", "logit" or "softmax"; "auto" is probit for two classes
    n_draws : 8 by default, since the latent values carry most of the uncertainty
    monotonic : for two classes: columns along which the second grows more (1) or less (-1) likely

    Attributes
    ----------
    classes_ : the sorted labels
    """
