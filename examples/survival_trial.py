"""A two-arm trial with Weibull survival times. Leaving out a prognostic factor shrinks the log hazard ratio."""

import numpy as np

import mcsweep


@mcsweep.model(data=["X", "time", "event"], truth="log_hr", null={"log_hr": 0})
def trial(rng, n: int, hazard_ratio: float, prognosis: float, follow_up: float = 2.0):
    X = np.column_stack([np.arange(n) % 2, rng.normal(size=n)])
    time = (rng.exponential(size=n) / np.exp(X @ [np.log(hazard_ratio), prognosis])) ** (1 / 1.5)
    censoring = rng.uniform(follow_up / 2, follow_up, n)
    return X, np.minimum(time, censoring), time < censoring, np.log(hazard_ratio)


@mcsweep.method("log_hr", variants=["adjusted", "unadjusted"])
def cox(X, time, event):
    return {"adjusted": mcsweep.cox(X, time, event)[0], "unadjusted": mcsweep.cox(X[:, 0], time, event)[0]}
