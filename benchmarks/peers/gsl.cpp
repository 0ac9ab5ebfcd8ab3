// The workloads on GSL's taus2 generator and ziggurat normals. gsl.py defines the upper-case constants.

#include <gsl/gsl_cdf.h>
#include <gsl/gsl_randist.h>
#include <gsl/gsl_rng.h>

#include <algorithm>
#include <cmath>
#include <vector>

namespace {

struct Prior { double mean, sd, nu0, s0_sq; };
struct Statistics { double n, sxx, slope, rss; };

struct Totals {
    double count, error, squared_error, covered, width;

    void add(double estimate, double lower, double upper) {
        count += 1;
        error += estimate - BETA;
        squared_error += (estimate - BETA) * (estimate - BETA);
        covered += (lower <= BETA) & (BETA <= upper);
        width += upper - lower;
    }
};

struct Random {
    gsl_rng* state = gsl_rng_alloc(gsl_rng_taus2);

    explicit Random(long seed) { gsl_rng_set(state, seed); }
    Random(const Random&) = delete;
    ~Random() { gsl_rng_free(state); }
    double uniform() { return gsl_rng_uniform(state); }
    double normal() { return gsl_ran_gaussian_ziggurat(state, 1); }
    double gamma(double shape) { return gsl_ran_gamma(state, shape, 1); }
};

Statistics simulate(Random& rng, long n, double sigma2) {
    double sd = std::sqrt(sigma2), sxx = 0, sxy = 0, syy = 0;
    for (long i = 0; i < n; i++) {
        double x = int(3 * rng.uniform());
        double y = BETA * x + sd * rng.normal();
        sxx += x * x;
        sxy += x * y;
        syy += y * y;
    }
    double slope = sxx > 0 ? sxy / sxx : 0;
    return {double(n), sxx, slope, syy - slope * sxy};
}

// Runs one chain, calling keep(index, b, precision) on each draw after the burn-in.
template <class Keep>
void gibbs(Random& rng, Statistics data, Prior prior, Keep keep) {
    const double shape = (data.n + prior.nu0) / 2, least_rate = (data.rss + prior.nu0 * prior.s0_sq) / 2;
    const double prior_precision = 1 / (prior.sd * prior.sd), sxy = data.sxx * data.slope;
    double precision = shape / least_rate;
    for (int i = -BURN_IN; i < KEPT; i++) {
        double v = 1 / (precision * data.sxx + prior_precision);
        double b = v * (precision * sxy + prior.mean * prior_precision) + std::sqrt(v) * rng.normal();
        precision = rng.gamma(shape) / (least_rate + data.sxx / 2 * (b - data.slope) * (b - data.slope));
        if (i >= 0) keep(i, b, precision);
    }
}

// The quantile at position p(M + 1). Reorders the draws.
double quantile(std::vector<double>& draws, double p) {
    double position = p * (draws.size() + 1), fraction = position - long(position);
    auto above = draws.begin() + long(position);
    std::nth_element(draws.begin(), above, draws.end());
    return (1 - fraction) * *std::max_element(draws.begin(), above) + fraction * *above;
}

}  // namespace

extern "C" void sweeps(long seed, long chains, double* means) {
    Random rng(seed);
    double theta = 0, sigma2 = 0;
    for (long chain = 0; chain < chains; chain++)
        gibbs(rng, MIDGE, MIDGE_PRIOR, [&](int, double b, double precision) {
            theta += b;
            sigma2 += 1 / precision;
        });
    means[0] = theta / (chains * KEPT);
    means[1] = sigma2 / (chains * KEPT);
}

extern "C" void gibbs_cell(long seed, long replicates, long n, double sigma2, Totals* totals) {
    Random rng(seed);
    std::vector<double> draws(KEPT);
    for (long replicate = 0; replicate < replicates; replicate++) {
        double sum = 0;
        gibbs(rng, simulate(rng, n, sigma2), GENOTYPE_PRIOR, [&](int i, double b, double) { sum += draws[i] = b; });
        double lower = quantile(draws, TAIL), upper = quantile(draws, 1 - TAIL);
        totals->add(sum / KEPT, lower, upper);
    }
}

extern "C" void closed_form_cell(long seed, long replicates, long n, double sigma2, Totals* totals) {
    Random rng(seed);
    const Prior prior = GENOTYPE_PRIOR;
    const double prior_precision = 1 / (prior.sd * prior.sd), precision = 1 / sigma2;
    const double t = gsl_cdf_tdist_Qinv(TAIL, n - 1), z = gsl_cdf_ugaussian_Qinv(TAIL);
    for (long replicate = 0; replicate < replicates; replicate++) {
        Statistics data = simulate(rng, n, sigma2);
        if (data.sxx > 0) {
            double half = t * std::sqrt(data.rss / ((n - 1) * data.sxx));
            totals[0].add(data.slope, data.slope - half, data.slope + half);
        }
        double v = 1 / (precision * data.sxx + prior_precision);
        double mean = v * (precision * data.sxx * data.slope + prior.mean * prior_precision), half = z * std::sqrt(v);
        totals[1].add(mean, mean - half, mean + half);
    }
}
