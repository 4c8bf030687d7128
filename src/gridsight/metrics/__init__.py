"""Scores from plain arrays: top-k accuracy, and COCO's and VOC's average precision."""
