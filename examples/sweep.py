"""A real sweep: which of 48 classifiers is best, and what will it score on new rows?

python examples/sweep.py
"""

from itertools import product

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

import gpumetrics as gm

pixels, digits = load_digits(return_X_y=True)
x_train, x_rest, y_train, y_rest = train_test_split(
    pixels, digits > 4, train_size=500, random_state=0
)
x_valid, x_test, y_valid, y_test = train_test_split(x_rest, y_rest, train_size=200, random_state=0)

trees = {
    f"depth {depth}, leaf {leaf}, features {features}": DecisionTreeClassifier(
        max_depth=depth, min_samples_leaf=leaf, max_features=features, random_state=0
    ).fit(x_train, y_train)
    for depth, leaf, features in product([4, 6, 8, 12], [2, 5, 10, 20], [8, 24, 64])
}
scores = {name: tree.predict_proba(x_valid)[:, 1] for name, tree in trees.items()}

choice = gm.select(y_valid, scores, "specificity", at_least={"sensitivity": 0.85}, rng=0)
print(choice)

favourites = {name: scores[name] for name in choice.to_dict()["model"][:4]}
print(f"\n{gm.compare(y_valid, favourites)}")

new_scores = trees[choice.model].predict_proba(x_test)[:, 1]
print(f"\nOn {len(y_test)} new rows:")
for metric in ("specificity", "sensitivity"):
    print(metric, gm.interval(y_test, new_scores, metric, threshold=choice.threshold))
