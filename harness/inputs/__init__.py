"""Reading what users write: settings, YAML files and tables."""
