from kmbench import estimators as estimators
from kmbench.api import load_result as load_result
from kmbench.api import write_report as write_report
from kmbench.benchmark.api import compare as compare
from kmbench.benchmark.api import run as run
from kmbench.clustering.api import cluster as cluster
from kmbench.clustering.api import predict as predict
from kmbench.core.trials import Fit as Fit
from kmbench.data import load_dataset as load_dataset
from kmbench.errors import InputError as InputError
from kmbench.optimum.api import lower_bound as lower_bound
from kmbench.plugins.declare import Start as Start
from kmbench.plugins.declare import algorithm as algorithm
from kmbench.plugins.declare import measure as measure
from kmbench.plugins.declare import seeding as seeding

__version__: str
