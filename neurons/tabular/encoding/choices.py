"""What the user says about columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ...errors import InputError, listed, quoted
from ..reading import Source


@dataclass(frozen=True)
class Choices:
    """What the user says about columns. It overrules every guess.

    Parameters
    ----------
    target : str, optional
        The column of labels. By default, the last that does not weigh, split or cluster the rows.
    drop : list of str
        Columns to leave out.
    keep : list of str
        Columns to use even if they look like identifiers.
    categorical : list of str
        Columns, the target among them, whose values are categories just as they are spelt, even numbers.
    text : list of str
        Columns of free text.
    weight : str, optional
        The column that says how many times each row counts, in fitting and in the scores.
    split_by : str, optional
        A column of dates, whose latest are held out, or of groups, which are held out whole. The test rows and all
        validation follow it.
    clusters : str, optional
        A column of groups within which rows may be correlated, for a summary's standard errors.
    reference : dict, optional
        By column, the category that a summary compares the others with. The target's becomes the first class.
    positive : str, optional
        Of two classes, the one that is to come second: weights, scores, a cutoff and average precision speak of it.

    Examples
    --------
    >>> import neurons
    >>> choices = neurons.Choices(target="species", drop=["sepal_length", "sepal_width"])
    >>> neurons.train("data/iris.csv", choices=choices).model.columns
    ['petal_length', 'petal_width']
    """

    target: str | None = None
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    categorical: Sequence[str] = ()
    text: Sequence[str] = ()
    weight: str | None = None
    split_by: str | None = None
    clusters: str | None = None
    reference: Mapping[str, object] = field(default_factory=dict)
    positive: object = None

    def resolved(self, source: Source, has_target: bool = True) -> Choices:
        """With the names as the source spells them."""

        def find(names: Sequence[str]) -> list[str]:
            names = [names] if isinstance(names, str) else list(map(str, names))
            parts = [part for name in names for part in ([name] if name in source.names else name.split(","))]
            return list(dict.fromkeys(map(source.column, parts)))

        design = [name if name is None else source.column(str(name)) for name in self.design]
        last = ([name for name in source.names if name not in design] or ["label"])[-1]
        target = source.column(last if self.target is None else str(self.target)) if has_target else None
        drop, keep, categorical, text = map(find, (self.drop, self.keep, self.categorical, self.text))
        if target in (*drop, *keep, *text):
            raise InputError(f"{quoted(target)} is the target, so it cannot be an input. Name another with --target.")
        if both := set(drop) & {*keep, *categorical, *text} | set(categorical) & set(text):
            raise InputError(f"{listed(sorted(both))} cannot have two roles at once.")
        reference = {source.column(str(name)): level for name, level in self.reference.items()}
        if target is not None and target in design:
            raise InputError(f"{quoted(target)} is the target, so it cannot also weigh, split or cluster the rows.")
        if design[0] in (*keep, *categorical, *text, *reference, *filter(None, design[1:])):
            raise InputError(f"{quoted(str(design[0]))} holds the weights, so it cannot have another role.")
        text += [name for name in source.readers[0].texts if name not in (target, *drop, *categorical, *text)]
        weight, split_by, clusters = design
        return replace(
            self, target=target, drop=drop, keep=keep, categorical=categorical, text=text,
            weight=weight, split_by=split_by, clusters=clusters, reference=reference,
        )  # fmt: skip

    @property
    def design(self) -> tuple[str | None, ...]:
        """The columns that describe the sample."""
        return self.weight, self.split_by, self.clusters
