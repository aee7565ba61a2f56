"""Label types (what happened to a patient) and answer types (what a predictor says about it).

This is the only package that knows which kinds of outcome there are. The others ask a `LabelType`.
"""
