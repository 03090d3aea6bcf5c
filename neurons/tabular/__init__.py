"""From raw data to a model, a report and predictions: all that the command line does, as library calls."""

import sys

if sys.get_lazy_imports() == "all":
    # pyarrow.compute looks its imports up in globals(), where lazy ones are only placeholders.
    _earlier = sys.get_lazy_imports_filter() or (lambda *_: True)
    sys.set_lazy_imports_filter(lambda importer, *rest: importer != "pyarrow.compute" and _earlier(importer, *rest))
