"""The one step that uses the network: it fills a folder with RULERv2's wording and data."""

from ruler.fetching.folder import fetch

__all__ = ["fetch"]
