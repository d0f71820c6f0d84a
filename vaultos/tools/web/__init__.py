"""Fetching and searching the web. Other packages use `fetch.fetch_page`."""
