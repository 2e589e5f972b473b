"""R-hat, effective sample sizes, PSIS and the verdict."""
