"""The files of other tools: `known` lists them, and the other modules reshape what a path alone cannot."""
