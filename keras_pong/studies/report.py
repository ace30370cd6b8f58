"""What `keras_pong.study` returns: a study's results, which can display themselves."""

from matplotlib.figure import Figure

from keras_pong.studies.figure import draw_report
from keras_pong.studies.pages import format_results
from keras_pong.studies.results import StudyResults


class Report(StudyResults):
    def figure(self) -> Figure:
        return draw_report(self)

    def _repr_markdown_(self) -> str:
        return format_results(self)
