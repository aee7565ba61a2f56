"""The settings of a study and of a task, as pydantic models. `docs/reference/settings.md` is generated from them."""
