"""The built-in predictors and data sources. Each subpackage registers through its own entry point."""
