"""Chunks in time: limits, label policies, the replay loop and the tracker."""
