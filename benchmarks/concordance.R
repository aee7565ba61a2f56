# Seconds per resample of Uno's C in R's survival package, without its standard error.
# Arguments: a CSV file of days, event and prediction; the horizon; the number of resamples.
library(survival)
arguments <- commandArgs(trailingOnly = TRUE)
rows <- read.csv(arguments[1])
horizon <- as.numeric(arguments[2])
resamples <- as.integer(arguments[3])
outcome <- Surv(rows$days, rows$event)

uno <- function(drawn) {
  concordancefit(outcome[drawn], rows$prediction[drawn], timewt = "n/G2", ymax = horizon, std.err = FALSE)$concordance
}
value <- uno(seq_len(nrow(rows)))
elapsed <- system.time(for (i in seq_len(resamples)) uno(sample.int(nrow(rows), replace = TRUE)))[["elapsed"]]
cat(elapsed / resamples, value)
