"""Language models as predictors: all that is the same for every provider."""
