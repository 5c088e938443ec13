"""The figures, one file for each. `selection` decides which of them a report includes.

A figure's function computes the plotted values and the caption, and returns a `LazyFigure` whose
`draw` closure plots them. Two rules keep the commands fast, since imports take most of their time:

- matplotlib is imported only inside functions that draw, so the main process does not load it.
- `draw` captures only arrays and plain values, so the worker processes do not load pandas."""
