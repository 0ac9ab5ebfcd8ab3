"""The models and methods that a study can name without a file."""

from mcsweep.methods.bayes import bayes_conjugate, bayes_known
from mcsweep.methods.gibbs import gibbs, gibbs_hierarchical
from mcsweep.methods.mle import mle
from mcsweep.methods.regressions import gibbs_probit, gibbs_regression, logistic, ols, poisson, probit
from mcsweep.models.design import regression
from mcsweep.models.linear import genotype, normal_mean

BUILT_IN = (
    *(genotype, normal_mean, regression, mle, bayes_known, bayes_conjugate, gibbs, gibbs_hierarchical),
    *(ols, logistic, probit, poisson, gibbs_regression, gibbs_probit),
)
