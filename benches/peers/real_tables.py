"""Runs `classify` and `regress` with no flags beside scikit-learn, on the same splits of five public tables.

It needs `cargo build --release --examples` first, and pandas. The peers are a linear model on standardised and one-hot
columns, and `HistGradientBoosting`, both with their defaults. Each table is given the label, and loses the columns that
give the label away.
"""

import argparse
import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


@dataclass(frozen=True)
class Table:
    file: str
    label: str
    is_regression: bool
    leaking: tuple[str, ...] = ()
    # The peers cannot read ids, free text and dates. Our examples get them, and decide for themselves.
    unreadable: tuple[str, ...] = ()
    separator: str = ","


TABLES = {
    "adult": Table("adult.csv.gz", "income", False),
    "titanic": Table("titanic.csv", "survived", False, ("boat", "body"), ("name", "ticket", "cabin", "home.dest")),
    "wine": Table("winequality-white.csv.gz", "quality", True, separator=";"),
    "ames": Table("ames.csv.gz", "SalePrice", True, unreadable=("Order", "PID")),
    "bikes": Table("bike-hour.csv.gz", "cnt", True, ("casual", "registered"), ("dteday",)),
}


def peer_scores(table: Table, files: list[Path], seed: int) -> list[float]:
    """The scores of the linear model and of the boosted trees."""
    train, test = (pd.read_csv(file, na_values="?").drop(columns=list(table.unreadable)) for file in files)
    labels = [part.pop(table.label) for part in (train, test)]
    numbers = list(train.select_dtypes("number"))
    categories = [name for name in train if name not in numbers]
    for part in (train, test):
        part[categories] = part[categories].fillna("").astype(str)
    scaled = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    if table.is_regression:
        peers = [(scaled, Ridge()), ("passthrough", HistGradientBoostingRegressor(random_state=seed))]
    else:
        peers = [(scaled, LogisticRegression(max_iter=1000)), ("passthrough", HistGradientBoostingClassifier(random_state=seed))]
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    models = [make_pipeline(make_column_transformer((scaling, numbers), (one_hot, categories)), peer) for scaling, peer in peers]
    return [model.fit(train, labels[0]).score(test, labels[1]) for model in models]


def scores(table: Table, seed: int, arguments: argparse.Namespace, folder: Path) -> list[float]:
    """Ours and the peers': the accuracy, or R²."""
    rows = pd.read_csv(arguments.data / table.file, sep=table.separator, dtype=str, keep_default_na=False)
    rows = rows.drop(columns=["Unnamed: 0", *table.leaking], errors="ignore")
    parts = train_test_split(rows, test_size=0.2, random_state=seed, stratify=None if table.is_regression else rows[table.label])
    files = [folder / "train.csv", folder / "test.csv"]
    for file, part in zip(files, parts):
        part.to_csv(file, index=False)
    example = arguments.examples / ("regress" if table.is_regression else "classify")
    command = [example, "--data", files[0], "--test", files[1], "--label", table.label, "--json"]
    ours = json.loads(subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()[-1])
    return [ours["test_r2" if table.is_regression else "test_accuracy"], *peer_scores(table, files, seed)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with " + ", ".join(table.file for table in TABLES.values()))
    parser.add_argument("--examples", type=Path, default=Path("target/release/examples"))
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--seeds", type=int, nargs="+", default=range(3), help="one for each split")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.tables:
            ours, linear, boosted = np.mean([scores(TABLES[name], seed, arguments, Path(folder)) for seed in arguments.seeds], 0)
            print(f"{name}: ours {ours:.4f}, linear {linear:.4f}, boosted trees {boosted:.4f}", flush=True)


if __name__ == "__main__":
    main()
