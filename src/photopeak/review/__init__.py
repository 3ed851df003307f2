"""A reader's decisions about a result, and what follows from them."""
