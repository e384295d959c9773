from .backward import Backward as Backward
from .calcium import Growth as Growth
from .one_marker import OneMarker as OneMarker
from .process import Process as Process
from .several_markers import SeveralMarkers as SeveralMarkers
from .treated import Treated as Treated
