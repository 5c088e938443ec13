"""Patterns for the names that indicate the role of a row or column.

The patterns apply only where neither the format nor the user specifies the role, and the `keep`
option overrides them.
"""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from kmbench.io.numbers import MISSING_MARKERS, matches


class NamePattern:
    """A regular expression that must match a whole name, ignoring case."""

    def __init__(self, pattern: str) -> None:
        self.pattern = f"(?i)^(?:{pattern})$"

    def __call__(self, name: str) -> bool:
        return bool(re.match(self.pattern, name))

    def mask(self, names: Sequence[str]) -> np.ndarray:
        """Return a mask of the names that match. This is vectorised, for long lists of genes."""
        return matches(pa.array(names, pa.string()), self.pattern)


_ID = (
    r"#|id|(?-i:[Ii]ds|IDs|.*[a-z]I[Dd])|.*[ _.-]ids?|id[ _.-].*"
    r"|index|idx|unnamed: 0(\.\d+)*|row.?(names?)?|\.\.\.1"
)
_SUFFIX = r"s?([ _.]?(ids?|names?|no\.?|nr\.?|#|num|number|code|symbol|code.number))?"
_SAMPLE = (
    rf"{_ID}|no\.?|nr\.?|barcodes?|name|obs_names"
    rf"|(sample|patient|subject|specimen|participant|case|record|customer|serial){_SUFFIX}"
)
_GENE = (
    rf"(gene|probe|probe.?set|transcript|feature|entrez|entrez.?gene|ensembl|hugo){_SUFFIX}"
    r"|protein.?(ids?|groups?|names?)|id_ref|symbol|var_names|.*accession.*"
)
_QUANTITY = (
    r"intensity|signal|detection|p.?val(ue)?|(num)?reads|counts?|[tc]pm|[fr]pkm|abundance|lfq|ibaq"
    r"|peptides|coverage|ratio|stderr|beads|(un)?stranded|quantity|area|(un)?methylated"
)
_TOTAL = r"((grand|row|col|column)[ _.]?)?(totals?|sums?|means?|average)\W*|summe|gesamt"
_EXPRESSION = r"gene.expression|gex|rna"

sample_id = NamePattern(_SAMPLE)
gene_id = NamePattern(_GENE)
symbol = NamePattern(
    r"((.*gene|hgnc|hugo|mgi).?)?symbols?|(external.|feature.)?gene.?names?|feature.name"
)
gene_or_row_id = NamePattern(rf"{_GENE}|id|.*[ _.-]ids?|name|sample")
any_id = NamePattern(f"{_SAMPLE}|{_GENE}")
# The annotations that quantification tools write, and statistics of the samples, whose values
# may resemble a sample. Any other annotation is detected from its values, by `unlike_samples`.
gene_annotation = NamePattern(
    rf"{_ID}|entrez.*|(.*[ _.]|effective)?length(\W.*)?|width|chr|start|end|strand"
    r"|m/?z(min|max|med)?|(?-i:rt)(min|max|med)?|npeaks"
    r"|avg|median|variance|stdev|ave.?expr|log.?cpm|base.?mean|log2?.?f(old)?.?c(hange)?|padj|fdr"
    r"|lfcse|stat|(.*[ _.])?([pq].?val(ue)?|det.?p)([ _.]\d+)?|detection"
)
# A name that contains a measured quantity, or the name of a mass spectrometer's output file.
has_quantity = NamePattern(rf"(.*[^a-z])?({_QUANTITY})([^a-z].*)?|.*\.(raw|d|mzml|wiff)")
# A name that is only a quantity, as in a quantification tool's output for a single sample.
bare_quantity = NamePattern(
    rf"(({_QUANTITY}|est|expected|raw|normalized|scaled|first|second|uq|read|pg)[_.]?)+|isopct"
)
# Columns that are used as the class labels by default.
label = NamePattern(r"(true.?)?(class(es)?|labels?)(.?(label|name|id))?|target|diagnosis|species")
# Variables of a MATLAB, NumPy or R file that are used as the class labels by default.
label_vector = NamePattern(r"y|gnd|gt|grp|groups?|(ground.?)?truth")
# Grouping variables. If they hold a few integers, they are neither features nor default labels.
grouping = NamePattern(
    r"y|(group|cluster|batch|category|condition|(cell|tumou?r|cancer)?.?(sub)?type)(.?id)?"
    r"|outcome|status|phenotype|tissue|treatment|disease|cultivar|variety|truth|ground.?truth"
)
feature_type = NamePattern(r"feature.?types?|modality")
expression = NamePattern(_EXPRESSION)
modality = NamePattern(rf"{_EXPRESSION}|.* capture|peaks|adt|atac")
missing = NamePattern("|".join(map(re.escape, MISSING_MARKERS)))
# The words with which clinical tables, such as those of TCGA, mark a missing label.
unknown_label = NamePattern(
    r"\[?(unknown|missing|unlabell?ed|unassigned|n\.a|n\.d\.|'?-{2,}"
    r"|not.(available|applicable|reported|evaluated|known|determined))\]?"
)
# TCGA gives the reason for a missing value in brackets, as in [Discrepancy].
bracketed_words = NamePattern(r"\[[a-z ]{2,}\]")
date = NamePattern(r"(.*[ _.])?(date|timestamp)")
detection_call = NamePattern(r"(.*[ _.-])?call([ _.]*\d+)?")
units = NamePattern(r"units?")
total = NamePattern(_TOTAL)
summary = NamePattern(rf"{_TOTAL}|median|sd|sem?|std|st.?dev|min|max")
# The summary counts that HTSeq and STAR write among the genes. R puts X before an underscore.
alignment_summary = NamePattern(
    r"(X?__)?(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)"
    r"|N_(unmapped|multimapping|noFeature|ambiguous)"
)


def missing_markers(cells: Iterable[str]) -> set[str]:
    """Return the values in a column of text that mark a missing value."""
    values = set(cells)
    markers = set(filter(missing, values)) - {"Na"}  # sodium
    if values & {"EU", "SA", "AS", "AF", "OC"}:  # among the continents, NA is North America
        markers.discard("NA")
    if any(set(value) == {"+"} for value in values):
        markers -= {"-", "--"}
    return markers


def missing_labels(cells: Iterable[str], is_typed: bool = False) -> set[str]:
    """Return the values in a column of class labels that mark an unlabelled sample.

    A typed format has its own form of R's NA, so the string "NA" is a class there.
    """
    values = set(cells)
    markers = missing_markers(values) | set(filter(unknown_label, values))
    if not all(map(bracketed_words, values - markers)):  # otherwise they are the classes
        markers |= set(filter(bracketed_words, values))
    return markers - {"NA"} if is_typed else markers


def breaks_pattern(name: str, others: Iterable[str]) -> bool:
    """Return whether a name differs from all others in more than its digits.

    For example, "country" breaks the pattern of g1, g2 and g3.
    """
    return re.sub(r"\d+", "0", name) not in (re.sub(r"\d+", "0", other) for other in others)
