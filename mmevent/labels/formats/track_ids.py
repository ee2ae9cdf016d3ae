"""From a tool's track ids to ours. Many tools count tracks from 0, but in a box file 0 means that there is no track."""

from collections.abc import Sequence

from mmevent.utils.ledger import NEVER, Ledger, Reason

RENUMBERED = Reason('tracks', 'moved', 'to the next id, since 0 means no track', NEVER)


def raised_track_id(stated: int | None) -> int:
    """Give a tool's id plus 1, or 0 for a box without a track. ``settled_track_ids`` makes such ids final."""
    if stated is None or stated < 0:
        return 0
    return stated + 1


def settled_track_ids(raised_ids: Sequence[int], frames: Sequence[object], ledger: Ledger) -> list[int]:
    """Give the final ids of all boxes of a recording.

    They stay raised where the tool counts from 0, or where its track 0 would join the boxes without a track.
    Otherwise they are the tool's own.

    Args:
        raised_ids: From ``raised_track_id``, for each box.
        frames: Anything that tells the frames apart, for each box.
        ledger: Is told of the tracks whose id has changed.
    """
    ids = set(raised_ids)
    frames_of_zero = [frame for frame, raised in zip(frames, raised_ids) if raised == 1]
    zero_is_a_track = 0 < len(frames_of_zero) == len(set(frames_of_zero))
    if zero_is_a_track and (0 in ids or max(ids) == len(ids)):
        ledger.enter(RENUMBERED, len(ids - {0}))
        return list(raised_ids)
    return [max(raised - 1, 0) for raised in raised_ids]
