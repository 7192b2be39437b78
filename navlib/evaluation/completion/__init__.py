"""The experiments of the two completion papers: `liver.evaluate_liver` and `intra.evaluate_intra`."""
