# What the R peers share. rscript.py defines the upper-case constants.

MIDGE <- list(x = rep(1, length(WING_LENGTHS)), y = WING_LENGTHS)

simulate_genotypes <- function(n, sigma2) {
  x <- floor(3 * runif(n))
  list(x = x, y = rnorm(n, BETA * x, sqrt(sigma2)))
}

statistics <- function(data) {
  sxx <- sum(data$x^2)
  slope <- if (sxx > 0) sum(data$x * data$y) / sxx else 0
  list(n = length(data$y), sxx = sxx, slope = slope, rss = sum((data$y - slope * data$x)^2))
}

# Type 6 is the quantile at position p(M + 1).
summarise_draws <- function(draws) c(mean(draws), quantile(draws, c(TAIL, 1 - TAIL), type = 6, names = FALSE))

# Each row is a replicate's estimate, lower limit and upper limit, or NA where the method is undefined.
tally <- function(rows) {
  rows <- rows[!is.na(rows[, 1]), , drop = FALSE]
  error <- rows[, 1] - BETA
  c(length(error), sum(error), sum(error^2), sum(rows[, 2] <= BETA & BETA <= rows[, 3]), sum(rows[, 3] - rows[, 2]))
}
