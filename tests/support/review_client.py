"""Reviews the findings of a data directory through a ground station's HTTP API."""

import contextlib

from support.ground import GroundStation, make_review_event


@contextlib.contextmanager
def serve_data_dir(data_dir="pylonwatch-data", *flags, **environment):
    """Yields a `GroundStation` on `data_dir`, and stops it afterwards."""
    with contextlib.closing(GroundStation(*flags, data_dir=data_dir, **environment)) as ground:
        yield ground
        ground.stop()


def set_finding_field(field, value, finding_id=None, data_dir="pylonwatch-data"):
    """Appends a review event as the page does. `finding_id` may be omitted if `data_dir` has only one finding."""
    with serve_data_dir(data_dir) as ground:
        [row] = [row for row in ground.get_state()["findings"] if finding_id in (None, row["id"])]
        assert ground.post_reviews(make_review_event(row, field, value)) == 204
