from .conformance import assert_conforms as assert_conforms
from .conformance import disagreements as disagreements
from .phantoms import QUIRKS as QUIRKS
from .phantoms import ExpectedStack as ExpectedStack
from .phantoms import ExpectedStudy as ExpectedStudy
from .phantoms import read_manifest as read_manifest
from .phantoms import write_study as write_study
from .regression_run import assert_no_regression as assert_no_regression
