"""Write export.csv: three classifiers on three of scikit-learn's datasets, as W&B exports runs."""

import csv
import itertools
from pathlib import Path

from sklearn import datasets
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

METHODS = {
    "linear": LogisticRegression,
    "forest": RandomForestClassifier,
    "tree": DecisionTreeClassifier,
}
DATASETS = {
    "digits": datasets.load_digits,
    "wine": datasets.load_wine,
    "cancer": datasets.load_breast_cancer,
}

with Path(__file__).with_name("export.csv").open("w", newline="") as file:
    table = csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n")
    table.writerow(["Name", "State", "method", "dataset", "seed", "val/accuracy"])
    for number, (method, dataset, seed) in enumerate(
        itertools.product(METHODS, DATASETS, range(5))
    ):
        x, y = DATASETS[dataset](return_X_y=True)
        x_train, x_val, y_train, y_val = train_test_split(x, y, test_size=0.4, random_state=seed)
        model = make_pipeline(StandardScaler(), METHODS[method](random_state=seed))
        accuracy = model.fit(x_train, y_train).score(x_val, y_val)
        table.writerow([f"run-{number}", "finished", method, dataset, seed, f"{accuracy:.4f}"])
