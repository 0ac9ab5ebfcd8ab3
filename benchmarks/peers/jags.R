library(rjags)

# The likelihood in sufficient statistics, so that a sweep's cost does not grow with n. Both updates stay conjugate.
MODEL <- "model {
  slope ~ dnorm(b, precision * sxx)
  rss ~ dgamma((n - 1) / 2, precision / 2)
  b ~ dnorm(mean, 1 / sd^2)
  precision ~ dgamma(nu0 / 2, nu0 * s0_sq / 2)
}"

sample_chain <- function(data, prior, monitored) {
  stats <- statistics(data)
  stats$sxx <- max(stats$sxx, 1e-12) # JAGS refuses a precision of 0, which arises when every x is 0
  inits <- list(
    b = stats$slope, precision = (stats$n - 1) / stats$rss,
    .RNG.name = "base::Marsaglia-Multicarry", .RNG.seed = sample.int(1e9, 1)
  )
  text <- textConnection(MODEL)
  on.exit(close(text))
  model <- jags.model(text, c(stats, prior), inits, n.adapt = 0, quiet = TRUE)
  update(model, BURN_IN, progress.bar = "none")
  lapply(jags.samples(model, monitored, KEPT, progress.bar = "none"), as.vector)
}

timed <- function(work) {
  set.seed(SEED)
  seconds <- system.time(results <- work)[["elapsed"]]
  c(seconds, results)
}

sweeps <- function(chains) {
  timed(rowMeans(replicate(chains, {
    draws <- sample_chain(MIDGE, MIDGE_PRIOR, c("b", "precision"))
    c(mean(draws$b), mean(1 / draws$precision))
  })))
}

gibbs_study <- function(replicates) {
  timed(apply(CELLS, 1, function(cell) {
    tally(t(replicate(replicates, {
      summarise_draws(sample_chain(simulate_genotypes(cell[1], cell[2]), GENOTYPE_PRIOR, "b")$b)
    })))
  }))
}
