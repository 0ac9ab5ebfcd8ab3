library(SimDesign)
library(MCMCpack)

GRID <- createDesign(cell = seq_len(nrow(CELLS)))

# The time is SimDesign's own for each cell, which leaves out its set-up and its record of the R installation.
run <- function(design, replicates, generate, analyse, summarise) {
  table <- runSimulation(
    design, replicates, generate, analyse,
    summarise = function(condition, results, fixed_objects) {
      totals <- summarise(as.matrix(results))
      setNames(totals, paste0("total", seq_along(totals)))
    },
    seed = SEED + seq_len(nrow(design)), save = FALSE, store_results = FALSE, verbose = FALSE, progress = FALSE,
    control = list(allow_na = TRUE, print_RAM = FALSE) # by default an undefined replicate is redrawn
  )
  c(sum(as.numeric(table$SIM_TIME)), t(as.data.frame(table)[startsWith(names(table), "total")]))
}

generate_cell <- function(condition, fixed_objects) {
  cell <- CELLS[condition$cell, ]
  simulate_genotypes(cell[1], cell[2])
}

# MCMCpack has its own generator, which repeats one stream unless it is given a seed.
sample_chain <- function(data, prior) {
  unclass(MCMCregress(
    y ~ x - 1, data,
    burnin = BURN_IN, mcmc = KEPT, seed = sample.int(1e9, 1), beta.start = statistics(data)$slope,
    b0 = prior$mean, B0 = 1 / prior$sd^2, c0 = prior$nu0, d0 = prior$nu0 * prior$s0_sq
  ))
}

sweeps <- function(chains) {
  analyse <- function(condition, dat, fixed_objects) colMeans(sample_chain(dat, MIDGE_PRIOR))
  run(createDesign(cell = 1), chains, function(condition, fixed_objects) MIDGE, analyse, colMeans)
}

gibbs_study <- function(replicates) {
  analyse <- function(condition, dat, fixed_objects) {
    setNames(summarise_draws(sample_chain(dat, GENOTYPE_PRIOR)[, 1]), c("estimate", "lower", "upper"))
  }
  run(GRID, replicates, generate_cell, analyse, tally)
}

closed_form_study <- function(replicates) {
  prior <- GENOTYPE_PRIOR
  t_limits <- outer(qt(1 - TAIL, CELLS[, 1] - 1), c(0, -1, 1))
  z_limits <- qnorm(1 - TAIL) * c(0, -1, 1)
  analyse <- function(condition, dat, fixed_objects) {
    cell <- condition$cell
    stats <- statistics(dat)
    se <- if (stats$sxx > 0) sqrt(stats$rss / ((stats$n - 1) * stats$sxx)) else NA
    weight <- stats$sxx / CELLS[cell, 2]
    v <- 1 / (weight + 1 / prior$sd^2)
    c(
      mle = stats$slope + se * t_limits[cell, ],
      bayes_known = v * (weight * stats$slope + prior$mean / prior$sd^2) + sqrt(v) * z_limits
    )
  }
  summarise <- function(results) c(tally(results[, 1:3, drop = FALSE]), tally(results[, 4:6, drop = FALSE]))
  run(GRID, replicates, generate_cell, analyse, summarise)
}
