"""The programs that a user would write in place of our command. Each runs as a whole process."""

# Does what `neurons train` does: encode, hold out a fifth, fit, report, refit on all rows and save.
PANDAS_AND_SKLEARN = """
import json, pickle, sys
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

file, output, target, solver, engine = sys.argv[1:]
X = pd.read_parquet(file) if file.endswith(".parquet") else pd.read_csv(file, engine=engine)
y = X.pop(target or X.columns[-1])
numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
encoder = make_column_transformer(
    (numbers, make_column_selector(dtype_include="number")), remainder=OneHotEncoder(handle_unknown="ignore")
)
model = make_pipeline(encoder, LogisticRegression(solver=solver))
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, stratify=y, random_state=0)
print(json.dumps({"test": {"accuracy": model.fit(X_train, y_train).score(X_test, y_test)}}))
with open(output, "wb") as stream:
    pickle.dump(model.fit(X, y), stream)
"""

MINIMAL = """
import sys
import pandas as pd
from sklearn.linear_model import LogisticRegression

table = pd.read_csv(sys.argv[1])
X, y = table.iloc[:, :-1], table.iloc[:, -1]
print(LogisticRegression().fit(X, y).score(X, y))
"""

VOWPAL_WABBIT = """
import json, sys
from vowpalwabbit import Workspace

train, test, model, *options = sys.argv[1:]
common = ["--quiet", "--loss_function", "logistic", "--predict_only_model"]
Workspace(arg_list=[*common, "--data", train, "-f", model, *options]).finish()
judge = Workspace(arg_list=[*common, "--data", test, "--initial_regressor", model, "--testonly"])
print(json.dumps({"test": {"log_loss": judge.get_sum_loss() / judge.get_weighted_examples()}}))
judge.finish()
"""
