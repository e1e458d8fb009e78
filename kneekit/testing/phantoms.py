"""The parts of ``synth`` that a test needs: phantom studies, their quirks, and their right answers."""

from kneekit.synth.answers import ExpectedLesion as ExpectedLesion
from kneekit.synth.answers import ExpectedStack as ExpectedStack
from kneekit.synth.answers import ExpectedStudy as ExpectedStudy
from kneekit.synth.answers import read_manifest as read_manifest
from kneekit.synth.quirks import QUIRKS as QUIRKS
from kneekit.synth.study import write_study as write_study
