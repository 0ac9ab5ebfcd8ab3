#!/usr/bin/env bash
# Makes the genotype and midge folders here again. Needs `mcsweep` on the PATH.
set -euo pipefail
cd "$(dirname "$0")"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

publish() {
    local command=$1 name=$2
    shift 2
    mcsweep "$command" "../../examples/$name.toml" --out "$scratch/$name"
    mcsweep report "$scratch/$name"
    mkdir -p "$name"
    for file in summary.parquet summary.md manifest.json "${@/#/figures/}"; do
        cp "$scratch/$name/$file" "$name/"
    done
}

publish run genotype {coverage,bias,width,distributions,intervals}-beta.png
publish fit midge forest.png densities-{theta,sigma2}.png traces-theta.png autocorrelation-sigma2.png
