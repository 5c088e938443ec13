"""The two papers' figures and claims, and the regression run that guards them."""
