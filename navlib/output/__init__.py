"""Write the folders that the commands `register`, `track` and `export` write.

Each call writes all of its files or none. It replaces an earlier navlib result in the folder, and no other file. The
files of an untrusted result have names that start with `UNTRUSTED_`.
"""

from navlib.output.exporting import write_export
from navlib.output.registration import write_registration
from navlib.output.tracking import track_frames, write_tracking

__all__ = ["track_frames", "write_export", "write_registration", "write_tracking"]
