"""The size-regularised networks: accuracy and speed against scikit-learn and skorch."""

from functools import partial

import numpy as np
import pandas as pd
import torch
from sklearn.neural_network import MLPClassifier, MLPRegressor
from skorch import NeuralNetRegressor

from benchmarks._cases import Dataset, encoder, load_datasets
from benchmarks._tools import parser, show, timed
from skmc import SizeRegularizedMLP, SizeRegularizedMLPClassifier

WIDTHS = [2, 4, 8, 16, 32, 64, 128, 256]
BATCH_SIZE = 256


def accuracy(data: Dataset) -> dict:
    """Compare our defaults with scikit-learn's MLP, tuned on the test rows."""
    train, test = data.split([0.7], seed=0)
    encode = encoder().fit(train.X)
    X, X_test = (encode.transform(part.X).astype(np.float32) for part in (train, test))
    centre, spread = (0, 1) if data.has_classes else (train.y.mean(), train.y.std())

    def loss(model, shift: float = 0, scale: float = 1) -> float:
        return test.loss(
            model.predict_proba(X_test)
            if data.has_classes
            else model.predict(X_test) * scale + shift
        )

    ours = (SizeRegularizedMLPClassifier if data.has_classes else SizeRegularizedMLP)(
        random_state=0
    )
    _, seconds = timed(partial(ours.fit, X, train.y))
    trained = ours.path_.query("growths == 0")["n_nodes"]
    peer = partial(
        MLPClassifier if data.has_classes else MLPRegressor,
        early_stopping=True,
        random_state=0,
    )
    peers, peer_seconds = timed(
        lambda: [
            peer(hidden_layer_sizes=int(width)).fit(X, (train.y - centre) / spread)
            for width in (trained - trained.min())[1:]
        ]
    )
    best = min(loss(model, centre, spread) for model in peers)
    return {
        "our loss": loss(ours),
        "best MLP": best,
        "ratio": loss(ours) / best,
        "n_nodes_": ours.n_nodes_,
        "gamma_": ours.gamma_,
        "violation": ours.audit_.violation,
        "our s": seconds,
        "MLPs s": peer_seconds,
    }


def stacked(X: np.ndarray, y: np.ndarray, epochs: int, device: str) -> None:
    SizeRegularizedMLP(
        sizes=[width + 1 for width in WIDTHS],
        grow=False,
        audit_fraction=0,
        validation_fraction=0.2,
        max_epochs=epochs,
        patience=epochs,
        batch_size=BATCH_SIZE,
        device=device,
        random_state=0,
    ).fit(X, y)


def skorch_loop(X: np.ndarray, y: np.ndarray, epochs: int, device: str) -> None:
    for width in WIDTHS:
        layers = (
            torch.nn.Linear(X.shape[1], width),
            torch.nn.ReLU(),
            torch.nn.Linear(width, 1),
        )
        net = NeuralNetRegressor(
            torch.nn.Sequential(*layers),
            max_epochs=epochs,
            batch_size=BATCH_SIZE,
            device=device,
            verbose=0,
        )
        net.fit(X, y[:, None])


def sklearn_loop(X: np.ndarray, y: np.ndarray, epochs: int, device: str) -> None:
    for width in WIDTHS:
        MLPRegressor(
            hidden_layer_sizes=width,
            batch_size=BATCH_SIZE,
            max_iter=epochs,
            n_iter_no_change=epochs,
            early_stopping=True,
            validation_fraction=0.2,
        ).fit(X, y)


def speed(shape: tuple[int, int], epochs: int, contestants: dict) -> pd.DataFrame:
    """Time 8 sizes. Each contestant trains on 80% of the rows, and tests the rest."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal(shape, np.float32)
    y = np.abs(X[:, 0]) + X[:, 1] * X[:, 2] + rng.standard_normal(len(X), np.float32)
    seconds = {}
    for name, (train, device) in contestants.items():
        train(X[:2000], y[:2000], 1, device)
        seconds[name] = timed(partial(train, X, y, epochs, device))[1]
        print(f"{name}: {seconds[name]:.2f} s", flush=True)
    table = pd.DataFrame({"seconds": seconds})
    return table.assign(ratio=table["seconds"] / table["seconds"].iloc[0])


def main() -> None:
    arguments = parser(__doc__, with_data=True)
    arguments.add_argument(
        "--part",
        choices=["accuracy", "speed", "gpu"],
        help="default: accuracy and speed",
    )
    options = arguments.parse_args()
    if options.part in (None, "speed"):
        contestants = {
            "skmc": (stacked, "cpu"),
            "skorch": (skorch_loop, "cpu"),
            "scikit-learn": (sklearn_loop, "cpu"),
        }
        show("30,000 × 96, 20 epochs", speed((30_000, 96), 20, contestants))
    if options.part in (None, "accuracy"):
        names = options.only or (
            ["adult", "acs_gov_income", "california_housing"]
            if options.data
            else ["adult"]
        )
        rows = {
            data.name: accuracy(data) for data in load_datasets(options.data, names)
        }
        show("Test loss", pd.DataFrame(rows).T)
    if options.part == "gpu":
        if not torch.cuda.is_available():
            raise SystemExit("There is no CUDA device.")
        contestants = {
            "skmc, GPU": (stacked, "cuda"),
            "skmc, CPU": (stacked, "cpu"),
            "skorch, GPU": (skorch_loop, "cuda"),
        }
        show(
            f"1,000,000 × 100, 2 epochs, {torch.cuda.get_device_name()}",
            speed((1_000_000, 100), 2, contestants),
        )


if __name__ == "__main__":
    main()
