"""`GPRegressor`."""

from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin

from snapgp.estimators.regression import Regression


class GPRegressor(MultiOutputMixin, RegressorMixin, Regression, BaseEstimator):
    """Gaussian process regression, averaged over the posterior of its hyperparameters.

    Inputs need no scaling, and everything given or reported is in the user's units. The columns of
    a 2-D `y` are fitted independently, and results then gain an axis of outputs.

    Parameters
    ----------
    kernel : "matern52", "matern32", "matern12", "se", "auto" or a `snapgp.kernels` expression
    inference : "bayes", "map", "lbfgs", "laplace", "advi", "mcmc", "fixed", the name of a
        published network, or the path of weights from `snapgp train`
    likelihood : "gaussian", "student-t", "poisson", "negative-binomial", "censored",
        "heteroscedastic", a `snapgp.likelihoods` object, or a function `log_density(y, f)`
    solver : "auto", "dense", "inducing", "state-space", "grid", "basis", "iterative", "experts", or
        a `snapgp.solvers` object
    noise_variance : None to infer it, a variance to fix it, or 0 to interpolate
    n_draws : how many posterior draws predictions average over; fewer above 2,000 rows
    random_state : the seed of the draws
    mean : "constant", "zero", "linear" or a function of X
    priors : a mapping from hyperparameter names to `snapgp.priors`
    normalize : False leaves X and y unscaled, so that the default priors apply to their units
    missing : "raise", or "drop" to leave out rows with missing or infinite values
    approximation : "auto", "ep", "variational" or "laplace", for a likelihood that is not Gaussian
    monotonic : a mapping from columns to 1 (rising) or -1 (falling)
    device : "cpu" or "cuda"

    Attributes
    ----------
    hyperparameters_ : `mode`, `draws`, `summary()` and `to_arviz()`; a list for several outputs
    diagnostics_ : what the fit did; a list for several outputs
    """
