"""The pages and the JSON API. The pages do everything through the API."""
