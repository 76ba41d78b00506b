"""Taking a source down the passes, to IR or to a `Program`. A cache hit imports none of this."""
