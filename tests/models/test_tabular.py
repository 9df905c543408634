"""scikit-learn, LightGBM and XGBoost models give the predictions of the objects that were saved."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest

from evenstep import transform
from evenstep.errors import EvenstepError
from loadtest.support.service import Service

joblib = pytest.importorskip("joblib")
lightgbm = pytest.importorskip("lightgbm")
skops = pytest.importorskip("skops.io")
xgboost = pytest.importorskip("xgboost")

from sklearn import compose, ensemble, linear_model, neighbors, pipeline, preprocessing  # noqa: E402

INPUTS = ["load", "load_lag_1", "meter", "hour"]
FEATURES = 'step = "1h"\nfeatures = { load = ["lag:1", "calendar"] }'
SMALL = {"n_estimators": 5, "n_jobs": 1}


@pytest.fixture(scope="module")
def readings():
    random = np.random.default_rng(0)
    times = pd.date_range("2026-01-01", periods=150, freq="h", tz="UTC")
    frame = pd.DataFrame({"id": np.repeat(["a", "b"], 150), "timestamp": times.append(times)})
    frame["load"] = random.normal(size=300)
    frame["meter"] = 1e9 + random.uniform(0, 50, 300)  # float32 holds only every 64th number here
    return frame


@pytest.fixture(scope="module")
def training(readings, tmp_path_factory):
    config = configure(tmp_path_factory.mktemp("training"), p=("sklearn", "not_yet_trained.skops"))
    features = transform(readings, "p", config=config, model=False).dropna()[INPUTS]
    target = features["load"] - features["load_lag_1"] + (features["meter"] - 1e9) / 10
    return features, target


def configure(folder, **models):
    """Each model is its kind, its path and perhaps more keys."""
    text = ""
    for name, (kind, path, *more) in models.items():
        keys = {"kind": kind, "path": path, "window": 1, "returns": "each", "inputs": INPUTS, "outputs": ["y"]}
        keys |= dict(*more)
        text += f"[pipelines.{name}]\n{FEATURES}\n[pipelines.{name}.model]\n"
        text += "".join(f"{key} = {value!r}\n" for key, value in keys.items())
    (folder / "c.toml").write_text(text)
    return folder / "c.toml"


def predictions(readings, path, kind, width=1, **keys):
    outputs = [f"y{index}" for index in range(width)]
    config = configure(path.parent, p=(kind, path.name, {"outputs": outputs} | keys))
    return transform(readings, "p", config=config)[outputs].dropna().to_numpy()


def refusal(*arguments, **keys):
    with pytest.raises(EvenstepError) as caught:
        predictions(*arguments, **keys)
    return str(caught.value)


def assert_serves(readings, path, kind, expected, **keys):
    expected = np.asarray(expected, float).reshape(len(expected), -1)
    np.testing.assert_allclose(predictions(readings, path, kind, expected.shape[1], **keys), expected, rtol=1e-6)


def classes(target, count):
    return pd.qcut(target, count, labels=False)


def test_the_service_predicts_what_the_trained_models_do(readings, training, tmp_path, device):
    features, target = training
    trained = {
        "sklearn": ensemble.HistGradientBoostingRegressor(max_iter=5).fit(features, target),
        "lightgbm": lightgbm.LGBMRegressor(verbose=-1, **SMALL).fit(features, target),
        "xgboost": xgboost.XGBRegressor(**SMALL).fit(features, target),
    }
    skops.dump(trained["sklearn"], tmp_path / "m.skops")
    trained["lightgbm"].booster_.save_model(tmp_path / "m.txt")
    trained["xgboost"].save_model(tmp_path / "m.ubj")
    config = configure(
        tmp_path, sklearn=("sklearn", "m.skops"), lightgbm=("lightgbm", "m.txt"), xgboost=("xgboost", "m.ubj")
    )
    headers = {"Content-Type": "text/csv", "Accept": "text/csv"}
    with Service(device=device, front_ends=1, config=config) as service:
        for name, model in trained.items():
            reply = service.client.post(f"/v1/pipelines/{name}", content=readings.to_csv(index=False), headers=headers)
            served = pd.read_csv(io.StringIO(reply.text), dtype=str)["y"].astype(float)
            assert served.index[served.isna()].tolist() == [0, 150]  # where the lag is null
            np.testing.assert_array_equal(served.dropna(), model.predict(features))


@pytest.mark.parametrize("name", ["m.skops", "m.joblib", "m.pkl"])
@pytest.mark.parametrize("method", ["predict", "predict_proba", "decision_function"])
def test_a_pipeline_that_selects_columns_by_name(readings, training, tmp_path, name, method):
    features, target = training
    columns = compose.make_column_transformer(
        (preprocessing.StandardScaler(), ["load", "meter"]), (preprocessing.OneHotEncoder(), ["hour"])
    )
    model = pipeline.make_pipeline(columns, linear_model.LogisticRegression()).fit(features, classes(target, 3))
    with (tmp_path / name).open("wb") as file:
        {"m.skops": skops, "m.joblib": joblib, "m.pkl": pickle}[name].dump(model, file)
    trusted = ["sklearn.compose._column_transformer._RemainderColsList"]  # scikit-learn 1.6 has it
    assert_serves(
        readings, tmp_path / name, "sklearn", getattr(model, method)(features), method=method, trusted=trusted
    )


def test_a_window_is_flattened_oldest_cell_first(readings, tmp_path):
    rows = np.random.default_rng(1).normal(size=(50, 6))
    joblib.dump(linear_model.LinearRegression().fit(rows, rows), tmp_path / "m.joblib")
    served = predictions(readings, tmp_path / "m.joblib", "sklearn", 6, window=3, returns="last", inputs=INPUTS[:2])
    w, x, y, z = readings["load"][146:150]
    np.testing.assert_allclose(served[0], [x, w, y, x, z, y])


@pytest.mark.parametrize("count", [2, 3])
def test_lightgbm_classifiers(readings, training, tmp_path, count):
    features, target = training
    model = lightgbm.LGBMClassifier(verbose=-1, **SMALL).fit(features, classes(target, count))
    path = tmp_path / "m.txt"
    path.write_text(model.booster_.model_to_string(), newline="\r\n")
    assert_serves(readings, path, "lightgbm", model.booster_.predict(features))
    assert_serves(readings, path, "lightgbm", model.predict_proba(features), method="predict_proba")
    assert_serves(readings, path, "lightgbm", model.predict(features, raw_score=True), method="decision_function")
    joblib.dump(model, tmp_path / "m.pkl")
    assert_serves(readings, tmp_path / "m.pkl", "lightgbm", model.predict(features))


@pytest.mark.parametrize(
    ("count", "settings"), [(2, {}), (3, {}), (3, {"objective": "multi:softmax"}), (2, {"booster": "gblinear"})]
)
def test_xgboost_classifiers(readings, training, tmp_path, count, settings):
    features, target = training
    model = xgboost.XGBClassifier(**SMALL, **settings).fit(features, classes(target, count))
    model.save_model(path := tmp_path / "m.json")
    assert_serves(readings, path, "xgboost", model.predict(features))
    assert_serves(readings, path, "xgboost", model.predict_proba(features), method="predict_proba")
    assert_serves(readings, path, "xgboost", model.predict(features, output_margin=True), method="decision_function")


def test_one_output_of_two_classes_is_the_second(readings, training, tmp_path):
    features, target = training
    model = ensemble.RandomForestClassifier(**SMALL).fit(features, classes(target, 2))
    skops.dump(model, path := tmp_path / "m.skops")
    assert_serves(readings, path, "sklearn", model.predict_proba(features)[:, 1], method="predict_proba")


def test_xgboost_stops_early_where_the_saved_object_does(readings, training, tmp_path):
    features, target = training
    model = xgboost.XGBRegressor(early_stopping_rounds=3, n_jobs=1)
    model.fit(features, target, eval_set=[(features, -target)], verbose=False)
    all_trees = model.get_booster().predict(xgboost.DMatrix(features))
    assert not np.allclose(all_trees, model.predict(features))
    model.save_model(tmp_path / "estimator.json")
    model.get_booster().save_model(tmp_path / "booster.json")
    assert_serves(readings, tmp_path / "estimator.json", "xgboost", model.predict(features))
    assert_serves(readings, tmp_path / "booster.json", "xgboost", all_trees)


def test_a_config_that_does_not_fit_the_model_is_refused(readings, training, tmp_path):
    features, target = training
    lightgbm.LGBMRegressor(verbose=-1, **SMALL).fit(features, target).booster_.save_model(path := tmp_path / "m.txt")
    assert "'hour' is out of place" in refusal(readings, path, "lightgbm", inputs=INPUTS[::-1])
    assert "trained on 4 features" in refusal(readings, path, "lightgbm", window=2)
    assert "has no predict_proba" in refusal(readings, path, "lightgbm", method="predict_proba")

    labelled = ensemble.RandomForestClassifier(**SMALL).fit(features, np.where(target > 2, "worn", "sound"))
    joblib.dump(labelled, path := tmp_path / "m.pkl")
    assert 'method = "predict_proba"' in refusal(readings, path, "sklearn")
    assert "has no decision_function" in refusal(readings, path, "sklearn", method="decision_function")


def test_categories_that_would_be_misread_are_refused(readings, training, tmp_path):
    features, target = training
    features = features.assign(hour=features["hour"].clip(6).astype("category"))
    lightgbm.LGBMRegressor(verbose=-1, **SMALL).fit(features, target).booster_.save_model(tmp_path / "m.txt")
    model = xgboost.XGBRegressor(enable_categorical=True, **SMALL).fit(features, target)
    model.save_model(tmp_path / "m.json")
    joblib.dump(model, tmp_path / "m.pkl")
    for name, kind in (("m.txt", "lightgbm"), ("m.json", "xgboost"), ("m.pkl", "sklearn")):
        assert "category" in refusal(readings, tmp_path / name, kind)


@pytest.mark.parametrize("kept", [0, 0.5])
@pytest.mark.parametrize(("kind", "name"), [("sklearn", "m.skops"), ("lightgbm", "m.txt"), ("xgboost", "m.json")])
def test_a_file_that_is_cut_short_is_named(readings, training, tmp_path, kind, name, kept):
    whole = {
        "sklearn": lambda: skops.dumps(linear_model.Ridge().fit(*training)),
        "lightgbm": lambda: lightgbm.train({"verbose": -1}, lightgbm.Dataset(*training), 9).model_to_string().encode(),
        "xgboost": lambda: xgboost.train({}, xgboost.DMatrix(*training), 2).save_raw("json"),
    }[kind]()
    (tmp_path / name).write_bytes(whole[: int(kept * len(whole))])
    assert f"{name} cannot be loaded as" in refusal(readings, tmp_path / name, kind)


@pytest.mark.parametrize(("kind", "name"), [("sklearn", "m.skops"), ("lightgbm", "m.txt"), ("xgboost", "m.json")])
def test_a_file_that_is_named_as_safe_is_not_unpickled(readings, training, tmp_path, kind, name):
    (tmp_path / name).write_bytes(pickle.dumps(linear_model.Ridge().fit(*training)))
    assert "cannot be loaded as" in refusal(readings, tmp_path / name, kind)


def test_types_that_skops_does_not_know_must_be_listed(readings, training, tmp_path):
    features, target = training
    model = neighbors.KNeighborsRegressor().fit(features, target)
    skops.dump(model, path := tmp_path / "m.skops")
    trusted = skops.get_untrusted_types(file=path)
    assert f"trusted = {trusted}" in refusal(readings, path, "sklearn")
    assert_serves(readings, path, "sklearn", model.predict(features), trusted=trusted)
