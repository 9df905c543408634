"""The kinds of model, by the name that a config gives them."""

from evenstep.models.anomaly import AnomalySpec
from evenstep.models.chronos.spec import ChronosSpec
from evenstep.models.forecast import ForecastSpec
from evenstep.models.model import ModelSpec
from evenstep.models.onnx.spec import OnnxSpec
from evenstep.models.outliers import OutliersSpec
from evenstep.models.python.spec import PythonSpec
from evenstep.models.tabular.spec import LightgbmSpec, SklearnSpec, XgboostSpec
from evenstep.models.torch.spec import TorchSpec

KINDS: dict[str, type[ModelSpec]] = {
    "outliers": OutliersSpec,
    "anomaly": AnomalySpec,
    "forecast": ForecastSpec,
    "chronos": ChronosSpec,
    "torch": TorchSpec,
    "onnx": OnnxSpec,
    "sklearn": SklearnSpec,
    "lightgbm": LightgbmSpec,
    "xgboost": XgboostSpec,
    "python": PythonSpec,
}
