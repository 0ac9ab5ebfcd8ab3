"""The models and methods that a study can name without a file."""

from mcsweep.methods.bayes import bayes_conjugate, bayes_known
from mcsweep.methods.gibbs import gibbs, gibbs_hierarchical
from mcsweep.methods.mle import mle
from mcsweep.models.linear import genotype, normal_mean

BUILT_IN = (genotype, normal_mean, mle, bayes_known, bayes_conjugate, gibbs, gibbs_hierarchical)
