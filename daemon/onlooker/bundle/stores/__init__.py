"""Bundles that lie at a URL, in any store that fsspec can reach."""

from onlooker.bundle.stores.remote import fetched, is_url, located
from onlooker.bundle.stores.store import Store, StoreError, shown

__all__ = ["Store", "StoreError", "fetched", "is_url", "located", "shown"]
