"""From a min-max statement to the equivalent convex problem. Only `Counterpart` is public."""
